- name: Give the tenant its quota, fences and cluster
  gpufleet.tenancy.tenant:
    name: "{{ __tenant_name }}"
    variables: "{{ lookup('gpufleet.tenancy.tenant_variables') }}"
    origin: "{{ __tenant_origin | default('inventory') }}"
    answered: "{{ lookup('gpufleet.tenancy.tenant_variables', extra_only=true) | list if __tenant_origin is defined else [] }}"
    search_path: "{{ __tenant_search_path }}"
  register: __tenant_result

- name: Report the tenant
  ansible.builtin.import_tasks: report.yml
