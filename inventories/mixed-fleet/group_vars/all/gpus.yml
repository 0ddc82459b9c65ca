# Each GPU model has its own quotas.
kai_scheduler_node_pools:
  - {name: h100, node_selector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}}
  - {name: l40s, node_selector: {nvidia.com/gpu.product: NVIDIA-L40S}}

# Gangs can ask for one rack, and a dedicated tenant's nodes are chosen from one where possible.
kai_scheduler_topologies:
  - name: racks
    levels: [example.com/rack, kubernetes.io/hostname]
    nodes:
      example.com/rack: {r1: "gpu-[01:04]", r2: "gpu-[05:08]"}
