- name: Clean up
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Delete the fix
      gpufleet.tenancy.node_package:
        name: cve-2026-31431
        state: absent
        confirm_delete: cve-2026-31431

    - name: Remove NodeWright
      ansible.builtin.include_role:
        name: gpufleet.tenancy.nodewright
      vars:
        nodewright_state: absent
        nodewright_confirm_delete: nodewright

    - name: Delete what the chart keeps
      ansible.builtin.command: >-
        kubectl delete --ignore-not-found namespace/nodewright
        crd/nodewrights.nodewright.nvidia.com crd/deploymentpolicies.nodewright.nvidia.com
      changed_when: true
