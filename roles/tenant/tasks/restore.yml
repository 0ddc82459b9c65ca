- name: Read what the inventory says of the tenants and the store
  ansible.builtin.set_fact:
    __tenant_inventory: "{{ lookup('gpufleet.tenancy.declared_tenants', settings='backup_,restore_,upgrade_snapshot_') }}"
  no_log: true

- name: Verify the backups, rehearse each tenant, and claim for those that are gone
  gpufleet.tenancy.tenant_restore:
    inventory: "{{ __tenant_inventory }}"
    kubeconfig: "{{ __tenant_fleet_kubeconfig or omit }}"
    limit: "{{ ansible_play_hosts_all if ansible_limit is defined else omit }}"
    answered: "{{ lookup('gpufleet.tenancy.tenant_variables', extra_only=true) | list }}"
    machines: "{{ __tenant_free_servers }}"
    fabric: "{{ __tenant_fabric }}"
  register: __tenant_restore
  vars:
    ansible_connection: local
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"

- name: Show the plan
  gpufleet.tenancy.show:
    lines: "{{ __tenant_restore.summary }}"

- name: Gather the tenants to restore
  ansible.builtin.add_host:
    name: "{{ item.name }}"
    groups: [tenants, __tenant_restoring]
    __tenant_origin: "{{ 'inventory' if item.name in __tenant_inventory.tenants else 'survey' }}"
    __tenant_restore_turn: "{{ item }}"
    __tenant_own_inventory:
      others: "{{ __tenant_inventory.others }}"
      settings: "{{ __tenant_inventory.settings }}"
      tenants: "{{ {item.name: __tenant_inventory.tenants[item.name]} if item.name in __tenant_inventory.tenants else {} }}"
  loop: "{{ __tenant_restore.tenants }}"
  when: not ansible_check_mode
  changed_when: false
  no_log: true
