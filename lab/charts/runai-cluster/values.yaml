podAnnotations: {}
controlPlane: {url: "", clientSecret: "", bootstrapToken: ""}
cluster: {uid: "", url: ""}
global:
  additionalImagePullSecrets: []
  customCA: {enabled: false}
clusterConfig:
  global:
    ingress: {ingressClass: ""}
    nvidiaDcgmExporter: {installedFromGpuOperator: true, namespace: ""}
