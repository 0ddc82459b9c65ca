- name: Read what the inventory says of the tenants and the store
  ansible.builtin.set_fact:
    __tenant_inventory: "{{ lookup('gpufleet.tenancy.declared_tenants', settings='backup_', only_chosen=true) }}"
  no_log: true

- name: Make the backups, and report also if one fails
  block:
    - name: Save each backup, read it back, and prune older ones
      gpufleet.tenancy.tenant_backup:
        inventory: "{{ __tenant_inventory }}"
        kubeconfig: "{{ __tenant_fleet_kubeconfig or omit }}"
        limit: "{{ ansible_play_hosts_all if ansible_limit is defined else omit }}"
      register: __tenant_backup
      vars:
        ansible_connection: local
        ansible_become: false
        ansible_python_interpreter: "{{ ansible_playbook_python }}"

  always:
    - name: Publish the backups to later jobs
      ansible.builtin.set_stats:
        data:
          gpufleet_backup: "{{ __tenant_backup.backup }}"
        aggregate: false
      when: __tenant_backup.backup is defined and not ansible_check_mode

    - name: Summarise the backups
      gpufleet.tenancy.show:
        lines: "{{ __tenant_backup.summary }}"
      when: __tenant_backup.summary is defined
