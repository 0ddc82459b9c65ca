# ansible-playbook patch-nodes.yml -e @examples/node_packages/rdma-memlock.yml --check
# Lifts containerd's memlock limit on nodes that site.yml did not build. Each is drained, and its containerd restarted.
node_packages:
  - name: rdma-memlock
    node_selector: {nvidia.com/gpu.present: "true"}
    preset: {name: rdma_memlock}
