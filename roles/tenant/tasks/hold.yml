- name: Read what the inventory says of all tenants
  ansible.builtin.set_fact:
    __tenant_inventory: "{{ lookup('gpufleet.tenancy.declared_tenants', settings='hold_node_') }}"
  no_log: true

- name: Hold the node
  ansible.builtin.import_tasks: advance_hold.yml
  vars:
    __tenant_host_kubeconfig: "{{ __tenant_fleet_kubeconfig }}"
    __tenant_host_context: "{{ __tenant_fleet.tenant_host_context | default(none) }}"
    __tenant_caller: advance_hold.yml
    __tenant_resume: {}
