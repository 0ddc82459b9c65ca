- name: Read the fabric's partitions
  gpufleet.tenancy.ib_partition_info:
  module_defaults:
    gpufleet.tenancy.ib_partition_info: "{{ __ib_fabric_manager }}"
  delegate_to: "{{ __ib_fabric_caller }}"
  vars:
    ansible_become: "{{ __ib_fabric_caller_become }}"
  register: __ib_fabric_found

- name: Keep them, with what is needed to tell whose they are
  ansible.builtin.set_fact:
    __ib_fabric_partitions:
      found: "{{ __ib_fabric_found.partitions }}"
      node_guids: "{{ ib_fabric_node_guids }}"
      pool_pkey: "{{ ib_fabric_pool_pkey }}"
      shared_pkeys: "{{ ib_fabric_shared_pkeys }}"
