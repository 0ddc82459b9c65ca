- name: Read what the inventory says of the tenant and the store
  ansible.builtin.set_fact:
    __tenant_inventory: "{{ lookup('gpufleet.tenancy.declared_tenants', settings='backup_', only_chosen=true) }}"
  no_log: true

- name: Rotate, and report also if the backup after it fails
  block:
    - name: Replace the tenant's keys, and hand out new kubeconfigs
      gpufleet.tenancy.tenant_rotation:
        inventory: "{{ __tenant_inventory }}"
        kubeconfig: "{{ __tenant_fleet_kubeconfig or omit }}"
      register: __tenant_rotation
      vars:
        ansible_connection: local
        ansible_become: false
        ansible_python_interpreter: "{{ ansible_playbook_python }}"

  always:
    - name: Publish the rotation to later jobs
      ansible.builtin.set_stats:
        data:
          gpufleet_rotation: "{{ __tenant_rotation.rotation }}"
        aggregate: false
      when: __tenant_rotation.rotation is defined and not ansible_check_mode

    - name: Summarise the rotation
      gpufleet.tenancy.show:
        lines: "{{ __tenant_rotation.summary }}"
      when: __tenant_rotation.summary is defined
