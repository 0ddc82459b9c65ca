- name: Report the tenants that are done
  when: __tenant_done | length > 0
  vars:
    __tenant_done: "{{ __tenant_results | default([__tenant_result]) | selectattr('summary') }}"
  block:
    # Artifacts become extra variables of later jobs, where a name that starts with tenant_ would be refused.
    - name: Publish the tenants to later jobs
      ansible.builtin.set_stats:
        data:
          gpufleet_tenants: "{{ dict(__tenant_done | map(attribute='tenant.name') | zip(__tenant_done | map(attribute='tenant'))) }}"
      when: not ansible_check_mode

    - name: Summarise the tenants
      gpufleet.tenancy.show:
        lines: "{{ __tenant_done | map(attribute='summary') }}"
