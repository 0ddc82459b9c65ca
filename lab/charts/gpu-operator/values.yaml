nfd: {enabled: true}
node-feature-discovery:
  worker: {tolerations: []}
cdi: {enabled: true, nriPluginEnabled: false}
mig: {strategy: single}
daemonsets:
  labels: {}
  annotations: {}
  tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
operator: {repository: nvcr.io/nvidia, image: gpu-operator, annotations: {}, tolerations: []}
validator: {repository: nvcr.io/nvidia, image: gpu-operator, version: v26.7.0}
driver:
  enabled: true
  repository: nvcr.io/nvidia
  image: driver
  version: "595.91.07"
  upgradePolicy:
    autoUpgrade: true
    maxParallelUpgrades: 1
    maxUnavailable: 25%
    gpuPodDeletion: {force: false, deleteEmptyDir: false, timeoutSeconds: 300}
toolkit: {enabled: true, repository: nvcr.io/nvidia/k8s, image: container-toolkit, version: v1.20.0, env: []}
devicePlugin:
  enabled: true
  repository: nvcr.io/nvidia
  image: k8s-device-plugin
  version: v0.20.0
  config: {create: false, name: "", default: "", data: {}}
dcgmExporter: {enabled: true, repository: nvcr.io/nvidia/k8s, image: dcgm-exporter, version: 4.6.0-4.8.3-distroless}
gfd: {enabled: true, repository: nvcr.io/nvidia, image: k8s-device-plugin, version: v0.20.0}
migManager:
  enabled: true
  repository: nvcr.io/nvidia/cloud-native
  image: k8s-mig-manager
  version: v0.15.0
  config: {create: false, name: "", data: {}}
