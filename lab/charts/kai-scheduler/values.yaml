global:
  registry: ghcr.io/kai-scheduler/kai-scheduler
  gpuSharing: false
  blockNvidiaVisibleDevices: false
  nodeSelector: {}
  tolerations: []
admission: {gpuFractionRuntimeClassName: nvidia}
binder: {}
podgrouper: {}
scheduler: {placementStrategy: binpack, args: {}}
defaultQueue:
  createDefaultQueue: true
  parentName: default-parent-queue
  childName: default-queue
  parentResources: &open
    cpu: {quota: 0, limit: -1, overQuotaWeight: 1}
    gpu: {quota: 0, limit: -1, overQuotaWeight: 1}
    memory: {quota: 0, limit: -1, overQuotaWeight: 1}
  childResources: *open
