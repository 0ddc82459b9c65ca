- name: Read what the inventory says of all tenants
  ansible.builtin.set_fact:
    __tenant_inventory: "{{ lookup('gpufleet.tenancy.declared_tenants', settings='upgrade_') }}"
  no_log: true

- name: Upgrade the tenants, and report also a rollout that stops
  block:
    - name: Upgrade the canaries, and then batch after batch
      gpufleet.tenancy.tenant_upgrade:
        inventory: "{{ __tenant_inventory }}"
        kubeconfig: "{{ __tenant_fleet_kubeconfig or omit }}"
        limit: "{{ ansible_play_hosts_all if ansible_limit is defined else omit }}"
      register: __tenant_upgrade
      vars:
        ansible_connection: local
        ansible_become: false
        ansible_python_interpreter: "{{ ansible_playbook_python }}"

  always:
    - name: Publish the upgrade to later jobs
      ansible.builtin.set_stats:
        data:
          gpufleet_upgrade: "{{ __tenant_upgrade.upgrade }}"
        aggregate: false
      when: __tenant_upgrade.upgrade is defined and not ansible_check_mode

    - name: Summarise the upgrade
      gpufleet.tenancy.show:
        lines: "{{ __tenant_upgrade.summary }}"
      when: __tenant_upgrade.summary is defined
