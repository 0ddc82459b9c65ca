podAnnotations: {}
global:
  domain: ""
  storageClass: ""
  imagePullSecrets: []
  customCA: {enabled: false}
  ingress: {ingressClass: ""}
tenantsManager:
  config:
    adminUsername: ""
    existingSecret: ""
    secretKeys: {adminPasswordKey: ""}
