podAnnotations: {}
controlPlane: {url: "", clientSecret: ""}
cluster: {uid: "", url: ""}
global:
  customCA: {enabled: false}
clusterConfig:
  global:
    ingress: {ingressClass: ""}
    nvidiaDcgmExporter: {installedFromGpuOperator: true, namespace: ""}
