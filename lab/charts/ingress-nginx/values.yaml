fullnameOverride: ""
podAnnotations: {}
controller:
  service: {type: LoadBalancer, enableHttp: true, externalIPs: []}
