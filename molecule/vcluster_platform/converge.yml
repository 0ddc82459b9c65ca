- name: Install vCluster Platform
  hosts: localhost
  gather_facts: false
  vars:
    vcluster_platform_host: platform.example.com
    vcluster_platform_admin_password: only for this scenario
    vcluster_platform_node_selector: {gpufleet.io/control-planes: true}
  roles:
    - gpufleet.tenancy.vcluster_platform
