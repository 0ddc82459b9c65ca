- name: Remove vCluster Platform
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove vCluster Platform
      ansible.builtin.include_role:
        name: gpufleet.tenancy.vcluster_platform
      vars:
        vcluster_platform_state: absent
        vcluster_platform_confirm_delete: vcluster-platform

    - name: Read what is left
      gpufleet.tenancy.vcluster_platform_info:
      register: left
      failed_when: left.healthy

    - name: Delete what a removal keeps
      ansible.builtin.command:
        cmd: >-
          kubectl delete --ignore-not-found
          namespace/vcluster-platform
      changed_when: true
