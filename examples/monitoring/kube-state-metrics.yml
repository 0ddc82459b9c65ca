# What usage.yml needs from kube-state-metrics, as values for its Helm chart.
# In the charts kube-prometheus-stack and prometheus, put them under the key kube-state-metrics.
# Scrape it at least every 30 seconds, and keep the series' own labels.
metricLabelsAllowlist:
  - nodes=[nvidia.com/gpu.product,nvidia.com/gpu.count,nvidia.com/gpu.memory,nvidia.com/gpu.replicas,kai.scheduler/node-pool,gpufleet.io/tenant,gpufleet.io/held]
metricAnnotationsAllowList:
  - pods=[gpu-fraction,gpu-memory,gpu-fraction-num-devices]
