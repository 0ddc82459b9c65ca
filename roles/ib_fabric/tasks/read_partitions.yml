- name: Read the fabric's partitions
  gpufleet.tenancy.ib_partition_info:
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
  register: __ib_fabric_found

- name: Keep them, with what is needed to tell whose they are
  ansible.builtin.set_fact:
    __ib_fabric_partitions:
      found: "{{ __ib_fabric_found.partitions }}"
      node_guids: "{{ ib_fabric_node_guids }}"
      pool_pkey: "{{ ib_fabric_pool_pkey }}"
      shared_pkeys: "{{ ib_fabric_shared_pkeys }}"
