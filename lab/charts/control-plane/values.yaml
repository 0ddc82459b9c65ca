podAnnotations: {}
global:
  domain: ""
  storageClass: ""
  customCA: {enabled: false}
  ingress: {ingressClass: ""}
tenantsManager:
  config:
    adminUsername: ""
    existingSecret: ""
    secretKeys: {adminPasswordKey: ""}
