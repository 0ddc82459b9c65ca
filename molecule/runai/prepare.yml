- name: Install the GPU Operator
  hosts: localhost
  gather_facts: false
  roles:
    - gpufleet.tenancy.gpu_operator
