- name: Install the GPU Operator
  hosts: localhost
  gather_facts: false
  vars:
    gpu_operator_min_gpu_nodes: 8
    gpu_operator_time_slicing_replicas: 2
    gpu_operator_validate: true
  roles:
    - gpufleet.tenancy.gpu_operator
