- name: Read the partitions, check that the fabric can isolate the tenant, or move its ports
  ansible.builtin.include_role:
    name: gpufleet.tenancy.ib_fabric
    tasks_from: "{{ __tenant_step.entry }}"
  vars:
    ib_fabric_tenant: "{{ __tenant_pending[__tenant_step.name] }}"
    ib_fabric_kubeconfig: "{{ __tenant_host_kubeconfig }}"
    ib_fabric_context: "{{ __tenant_host_context | default(tenant_host_context) | default(none) }}"
  loop:
    - {name: partitions, entry: read_partitions}
    - {name: fabric_check, entry: check_tenant}
    - {name: partition, entry: sync_tenant}
    - {name: pool_partition, entry: sync_pool}
  loop_control:
    loop_var: __tenant_step
  when: __tenant_step.name in __tenant_pending
