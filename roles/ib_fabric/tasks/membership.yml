- name: Require the host of OpenSM
  ansible.builtin.fail:
    msg: With OpenSM, put its one host in group fabric_managers. A standby would take over with other partitions.
  when: __ib_fabric_is_opensm and (not ib_fabric_manager_host or groups['fabric_managers'] | default([]) | length > 1)

- name: "{{ __ib_fabric_goal }}"
  gpufleet.tenancy.ib_membership:
    state: "{{ __ib_fabric_membership }}"
    tenant: "{{ __ib_fabric_tenant or omit }}"
    prune: "{{ ib_fabric_prune }}"
    confirm_delete: "{{ ib_fabric_confirm_delete | default(omit) }}"
    kubeconfig: "{{ ib_fabric_kubeconfig | default(omit, true) }}"
    context: "{{ ib_fabric_context | default(omit, true) }}"
    node_guids: "{{ ib_fabric_node_guids }}"
    pool_pkey: "{{ ib_fabric_pool_pkey }}"
    pkey_range: "{{ ib_fabric_pkey_range }}"
    shared_pkeys: "{{ ib_fabric_shared_pkeys }}"
  module_defaults:
    gpufleet.tenancy.ib_membership: "{{ __ib_fabric_manager }}"
  delegate_to: "{{ __ib_fabric_caller }}"
  vars:
    ansible_become: "{{ __ib_fabric_caller_become }}"
