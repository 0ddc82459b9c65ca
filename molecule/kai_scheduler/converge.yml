- name: Install KAI Scheduler
  hosts: localhost
  gather_facts: false
  vars:
    kai_scheduler_cdi: true
    kai_scheduler_topologies:
      - {name: racks, levels: [example.com/rack, kubernetes.io/hostname]}
    kai_scheduler_node_pools:
      - {name: inference, nodes: [gpu-08], placement: spread}
  roles:
    - gpufleet.tenancy.kai_scheduler
