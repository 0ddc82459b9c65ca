podAnnotations: {}
crds: {enabled: false}
