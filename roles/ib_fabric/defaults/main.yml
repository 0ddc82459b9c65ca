# meta/argument_specs.yml lists all variables. Tenants' hosts read them too, so set them for the group "all".
ib_fabric_state: present
ib_fabric_profile: bare_metal_cloud
ib_fabric_manager_host: "{{ groups['fabric_managers'] | default([]) | first | default('') }}"
ib_fabric_become: true
ib_fabric_pool_pkey: "0xfff"
ib_fabric_pkey_range: 0x1000-0x1fff
ib_fabric_shared_pkeys: []
ib_fabric_node_guids: {}
ib_fabric_prune: false
ib_fabric_restart: false
ib_fabric_ha: false
ib_fabric_restart_commands: "{{ __ib_fabric_restarts['ufm_ha' if ib_fabric_backend == 'ufm' and ib_fabric_ha | bool else ib_fabric_backend] }}"
ib_fabric_recovery_timeout: 600
ib_fabric_timeout: 120
