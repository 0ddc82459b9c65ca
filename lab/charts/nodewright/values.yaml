controllerManager:
  replicas: 2
  tolerations: []
  selectors: {}
  manager:
    image: {repository: ghcr.io/nvidia/nodewright/operator}
    agent: {repository: ghcr.io/nvidia/nodewright/agent}
    env:
      pauseImage: registry.k8s.io/pause:3.10
      runtimeRequiredTaint: nodewright.nvidia.com=runtime-required:NoSchedule
imagePullSecret: ""
webhook: {removalImage: docker.io/alpine/kubectl}
cleanup: {enabled: true}
selectorMigration: {enabled: true}
# Not upstream's. The API groups to serve; only skyhook gives the fields of v0.15.
lab:
  groups: [nodewright, skyhook]
