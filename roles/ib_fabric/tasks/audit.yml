- name: Read who is on the fabric
  ansible.builtin.import_tasks: owners.yml
  when: __ib_fabric_isolates

- name: Judge UFM's files
  gpufleet.tenancy.ufm_security_profile_info:
    profile: "{{ ib_fabric_profile }}"
    config_dir: "{{ ib_fabric_config_dir | default(omit) }}"
    pid_file: "{{ ib_fabric_pid_file | default(omit) }}"
  delegate_to: "{{ ib_fabric_manager_host }}"
  become: "{{ ib_fabric_become }}"
  register: __ib_fabric_files
  when: not __ib_fabric_is_opensm and ib_fabric_manager_host | length > 0

- name: Judge the running fabric
  gpufleet.tenancy.ufm_security_profile_info:
    profile: "{{ ib_fabric_profile }}"
    partitions: "{{ __ib_fabric_owners.partitions | default(omit) }}"
    shared_pkeys: "{{ ib_fabric_shared_pkeys }}"
    combine_with: "{{ __ib_fabric_files.findings | default([]) }}"
  module_defaults:
    gpufleet.tenancy.ufm_security_profile_info: "{{ __ib_fabric_manager }}"
  delegate_to: "{{ __ib_fabric_caller }}"
  vars:
    ansible_become: "{{ __ib_fabric_caller_become }}"
  register: ib_fabric_audit
