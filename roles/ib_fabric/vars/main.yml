__ib_fabric_restarts:
  ufm: [[systemctl, restart, ufm-enterprise.service]]
  ufm_ha: [[ufm_ha_cluster, stop], [ufm_ha_cluster, start]]
  opensm: [[systemctl, restart, opensm.service]]
__ib_fabric_is_opensm: "{{ ib_fabric_backend == 'opensm' }}"
# UFM is called from the control machine. OpenSM has no API, so its host does the work.
__ib_fabric_caller: "{{ ib_fabric_manager_host if __ib_fabric_is_opensm and ib_fabric_manager_host else 'localhost' }}"
__ib_fabric_caller_become: "{{ __ib_fabric_is_opensm and ib_fabric_become | bool }}"
__ib_fabric_caller_dir: "{{ ib_fabric_config_dir | default('') if __ib_fabric_is_opensm else '' }}"
__ib_fabric_isolates: "{{ ib_fabric_profile != 'general' }}"
__ib_fabric_weakens: >-
  {{ ib_fabric_profile != 'secured_bare_metal_cloud'
     and (ib_fabric_confirm_downgrade | default('') == ib_fabric_profile or ib_fabric_clear_keys | default(false) | bool) }}
__ib_fabric_restart_due: "{{ __ib_fabric_profile.restart_required | default(false) and not ib_fabric_restart | bool }}"
__ib_fabric_restarts_now: "{{ __ib_fabric_profile.restart_required and ib_fabric_restart | bool and not ansible_check_mode }}"
# The options with which the caller reaches the manager, for module_defaults.
__ib_fabric_manager:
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
