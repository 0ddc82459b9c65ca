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
    backend: "{{ ib_fabric_backend }}"
    config_dir: "{{ __ib_fabric_caller_dir or omit }}"
    pid_file: "{{ ib_fabric_pid_file | default(omit) }}"
    diags_dir: "{{ ib_fabric_diags_dir | default(omit) }}"
    timeout: "{{ ib_fabric_timeout }}"
    ufm_url: "{{ ib_fabric_ufm_url | default(omit) }}"
    ufm_username: "{{ ib_fabric_ufm_username | default(omit) }}"
    ufm_password: "{{ ib_fabric_ufm_password | default(omit) }}"
    ufm_token: "{{ ib_fabric_ufm_token | default(omit) }}"
    ufm_client_cert: "{{ ib_fabric_ufm_client_cert | default(omit) }}"
    ufm_client_key: "{{ ib_fabric_ufm_client_key | default(omit) }}"
    ufm_ca_cert: "{{ ib_fabric_ufm_ca_cert | default(omit) }}"
    ufm_validate_certs: "{{ ib_fabric_ufm_validate_certs | default(omit) }}"
  delegate_to: "{{ __ib_fabric_caller }}"
  vars:
    ansible_become: "{{ __ib_fabric_caller_become }}"
  register: ib_fabric_audit
