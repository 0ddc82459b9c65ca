# Artifacts become extra variables of later jobs, where a name that starts with tenant_ would be refused.
- name: Publish the tenant to later jobs
  ansible.builtin.set_stats:
    data:
      gpufleet_tenants: "{{ {__tenant_result.tenant.name: __tenant_result.tenant} }}"

- name: Summarise the tenant
  ansible.builtin.debug:
    msg: "{{ __tenant_result.summary }}"
