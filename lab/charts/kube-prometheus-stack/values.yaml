fullnameOverride: ""
podAnnotations: {}
prometheus: {enabled: true}
