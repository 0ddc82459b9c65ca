fullnameOverride: ""
podAnnotations: {}
controller:
  service: {type: LoadBalancer}
