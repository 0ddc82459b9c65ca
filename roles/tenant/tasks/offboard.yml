- name: Remove the tenant and release its claims
  gpufleet.tenancy.tenant:
    name: "{{ __tenant_name }}"
    state: absent
    variables: "{{ lookup('gpufleet.tenancy.tenant_variables') }}"
    search_path: "{{ __tenant_search_path }}"
  register: __tenant_result

- name: Report the tenant
  ansible.builtin.import_tasks: report.yml
