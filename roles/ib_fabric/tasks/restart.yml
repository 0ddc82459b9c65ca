- name: Restart the manager
  ansible.builtin.command:
    argv: "{{ item }}"
  loop: "{{ ib_fabric_restart_commands }}"
  changed_when: true
  timeout: 1800
  delegate_to: "{{ ib_fabric_manager_host }}"
  become: "{{ ib_fabric_become }}"

- name: Wait until the manager sees the fabric
  gpufleet.tenancy.ib_partition_info:
    wait: true
    timeout: "{{ ib_fabric_recovery_timeout }}"
  module_defaults:
    gpufleet.tenancy.ib_partition_info: "{{ __ib_fabric_manager }}"
  delegate_to: "{{ __ib_fabric_caller }}"
  vars:
    ansible_become: "{{ __ib_fabric_caller_become }}"
