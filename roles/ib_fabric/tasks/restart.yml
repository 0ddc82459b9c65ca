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
    backend: "{{ ib_fabric_backend }}"
    config_dir: "{{ __ib_fabric_caller_dir or omit }}"
    pid_file: "{{ ib_fabric_pid_file | default(omit) }}"
    diags_dir: "{{ ib_fabric_diags_dir | default(omit) }}"
    wait: true
    timeout: "{{ ib_fabric_recovery_timeout }}"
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
