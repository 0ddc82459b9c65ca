# A UFM that is reached only over REST has no host in the inventory. Its partitions are still kept and verified.
- name: Harden the InfiniBand fabric and keep its partitions
  hosts: "{{ 'fabric_managers[0]' if groups['fabric_managers'] | default([]) else 'localhost' }}"
  gather_facts: false
  tasks:
    - name: Set up the fabric, if there is one
      when:
        - ib_fabric_backend | default('', true) | length > 0 or ib_fabric_state | default('present') != 'present'
        - not (ansible_check_mode and lookup('gpufleet.tenancy.host_is_unbuilt'))
      block:
        - name: Make sure of the host
          ansible.builtin.import_tasks: ../tasks/name_host.yml
          vars:
            __site_context: "{{ ib_fabric_context | default(none) }}"

        - name: Set up the fabric
          ansible.builtin.include_role:
            name: gpufleet.tenancy.ib_fabric
          vars:
            ib_fabric_kubeconfig: "{{ lookup('gpufleet.tenancy.host_kubeconfig') }}"
