# Until the restart, the ports hold a key that OpenSM's diagnostics can no longer read from its file.
- name: Refuse to change OpenSM's M_Key without a restart
  ansible.builtin.fail:
    msg: With OpenSM, the M_Key can be rotated or cleared only in a run that restarts it; set ib_fabric_restart.
  when:
    - __ib_fabric_is_opensm and not ib_fabric_restart | bool
    - "'m_key' in ib_fabric_rotate_keys | default([], true) or ib_fabric_clear_keys | default(false) | bool"

- name: Put the profile in the manager's files
  gpufleet.tenancy.ufm_security_profile:
    profile: "{{ ib_fabric_profile }}"
    confirm_downgrade: "{{ ib_fabric_confirm_downgrade | default(omit) }}"
    management_keys: "{{ ib_fabric_management_keys | default(omit) }}"
    rotate_keys: "{{ ib_fabric_rotate_keys | default(omit) }}"
    clear_keys: "{{ ib_fabric_clear_keys | default(omit) }}"
    allowed_sm_guids: "{{ ib_fabric_allowed_sm_guids | default(omit) }}"
    static_topology: "{{ ib_fabric_static_topology | default(omit) }}"
    <<: &host_options
      backend: "{{ ib_fabric_backend }}"
      config_dir: "{{ ib_fabric_config_dir | default(omit) }}"
      pid_file: "{{ ib_fabric_pid_file | default(omit) }}"
      diags_dir: "{{ ib_fabric_diags_dir | default(omit) }}"
      timeout: "{{ ib_fabric_timeout }}"
  delegate_to: "{{ ib_fabric_manager_host }}"
  become: "{{ ib_fabric_become }}"
  register: __ib_fabric_profile

- name: Put the profile in force
  when: __ib_fabric_restarts_now
  block:
    - name: Restart with the new files
      ansible.builtin.include_tasks: restart.yml
  rescue:
    - name: Put the earlier files back
      gpufleet.tenancy.ufm_security_profile:
        state: restored
        <<: *host_options
      delegate_to: "{{ ib_fabric_manager_host }}"
      become: "{{ ib_fabric_become }}"

    - name: Restart with the earlier files
      ansible.builtin.include_tasks: restart.yml

    - name: Report that the profile was withdrawn
      ansible.builtin.fail:
        msg: >-
          The manager did not come back with profile {{ ib_fabric_profile }}, and now runs with its earlier files.
          See its log, and the rejected files in .gpufleet under its configuration folder.
          The failure was: {{ ansible_failed_result.msg | default('') }}

- name: Accept the files that the manager came back with
  gpufleet.tenancy.ufm_security_profile:
    profile: "{{ ib_fabric_profile }}"
    <<: *host_options
  delegate_to: "{{ ib_fabric_manager_host }}"
  become: "{{ ib_fabric_become }}"
  when: __ib_fabric_restarts_now
