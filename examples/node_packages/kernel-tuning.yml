# ansible-playbook patch-nodes.yml -e @examples/node_packages/kernel-tuning.yml --check
# Reboots each GPU node once its training jobs have ended: one node, then two, then four.
node_packages:
  - name: kernel-tuning
    node_selector: {nvidia.com/gpu.present: "true"}
    non_interrupt_labels: {workload: training}
    rollout: {strategy: exponential}
    packages:
      tuning:
        image: ghcr.io/nvidia/nodewright-packages/tuning
        version: "1.1.5"
        configMap:
          grub.conf: |
            iommu=pt
          sysctl.conf: |
            vm.swappiness=10
            vm.max_map_count=262144
        interrupt: {type: reboot}
        configInterrupts:
          grub.conf: {type: reboot}
          sysctl.conf: {type: restartAllServices}
