- name: Read where the ports belong
  gpufleet.tenancy.ib_membership_info:
    kubeconfig: "{{ ib_fabric_kubeconfig | default(omit, true) }}"
    context: "{{ ib_fabric_context | default(omit, true) }}"
    node_guids: "{{ ib_fabric_node_guids }}"
    pool_pkey: "{{ ib_fabric_pool_pkey }}"
    pkey_range: "{{ ib_fabric_pkey_range }}"
    shared_pkeys: "{{ ib_fabric_shared_pkeys }}"
  delegate_to: localhost
  vars:
    ansible_become: false
  register: __ib_fabric_owners
