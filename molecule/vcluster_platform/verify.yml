- name: Verify vCluster Platform
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Read the Platform
      gpufleet.tenancy.vcluster_platform_info:
        return_access_key: true
      register: platform
      no_log: true

    - name: See that tenants have a licence to be given
      ansible.builtin.assert:
        that:
          - platform.healthy
          - platform.licence.host == 'platform.example.com'
          - platform.licence.project == 'tenants'
          - platform.licence.access_key | length > 0
