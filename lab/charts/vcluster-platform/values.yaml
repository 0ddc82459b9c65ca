admin:
  username: admin
  password: my-password
  passwordSecretRef: {name: "", key: password}
imageRef: {registry: ghcr.io}
service: {type: ClusterIP}
ingress:
  enabled: false
  host: loft.mydomain.tld
  ingressClass: nginx
  tls: {enabled: true, secret: loft-tls}
config: {}
env: {}
envValueFrom: {}
nodeSelector: {}
tolerations: []
podAnnotations: {}
