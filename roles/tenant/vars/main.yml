__tenant_name: "{{ tenant_name | default('', true) | string | trim or inventory_hostname }}"
__tenant_search_path: ["{{ '.' | realpath }}", "{{ inventory_dir | default('', true) }}", "{{ playbook_dir }}"]
