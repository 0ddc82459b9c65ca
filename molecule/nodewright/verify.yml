- name: Verify
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Read the nodes on which NodeWright says the fix is complete
      ansible.builtin.command: kubectl get nodes -o name -l nodewright.nvidia.com/status_cve-2026-31431=complete
      changed_when: false
      register: patched

    - name: Read the rollouts
      gpufleet.tenancy.node_package_info:
      register: found

    - name: Check that the operator runs and every node is patched
      ansible.builtin.assert:
        that:
          - found.operator.ready
          - found.resources | map(attribute='status') == ['complete']
          - patched.stdout_lines | length == 9
