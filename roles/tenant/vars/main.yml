__tenant_name: "{{ tenant_name | default('', true) | string | trim or inventory_hostname }}"
__tenant_search_path: ["{{ '.' | realpath }}", "{{ inventory_dir | default('', true) }}", "{{ playbook_dir }}"]
__tenant_taken_hosts: "{{ ['tenants', 'control_plane', 'workers'] | select('in', groups) | map('extract', groups) | flatten }}"
__tenant_built_host: "{{ 'kubeconfigs/host.yaml' if groups.control_plane | default([]) else '' }}"
__tenant_site_kubeconfig: "{{ site_kubeconfig | default(__tenant_built_host if __tenant_built_host is file else '', true) }}"
__tenant_host_kubeconfig: "{{ tenant_host_kubeconfig | default(__tenant_site_kubeconfig, true) }}"
