__tenant_name: "{{ tenant_name | default('', true) | string | trim or inventory_hostname }}"
__tenant_site_kubeconfig: "{{ lookup('gpufleet.tenancy.host_kubeconfig') }}"
__tenant_host_kubeconfig: "{{ tenant_host_kubeconfig | default('', true) or __tenant_site_kubeconfig }}"
