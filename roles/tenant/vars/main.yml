__tenant_name: "{{ tenant_name | default('', true) | string | trim or inventory_hostname }}"
__tenant_site_kubeconfig: "{{ lookup('gpufleet.tenancy.host_kubeconfig') }}"
__tenant_host_kubeconfig: "{{ tenant_host_kubeconfig | default('', true) or __tenant_site_kubeconfig }}"
__tenant_fleet: "{{ __tenant_inventory.others.variables }}"
__tenant_fleet_kubeconfig: "{{ __tenant_fleet.tenant_host_kubeconfig | default(__tenant_site_kubeconfig, true) }}"
__tenant_fabric:
  backend: "{{ ib_fabric_backend | default(none) }}"
  pkey_range: "{{ ib_fabric_pkey_range | default(none) }}"
__tenant_free_servers: >-
  {{ groups.all | difference(groups.get('tenants', []) + groups.get('control_plane', []) + groups.get('workers', [])) }}
