- name: Go over the tenants that were onboarded
  run_once: true  # noqa: run-once[task]
  vars:
    __tenant_hosts: >-
      {{ ansible_play_hosts | map('extract', hostvars, '__tenant_turn') | selectattr('wave') | map(attribute='host') }}
    __tenant_results: "{{ __tenant_hosts | map('extract', hostvars, '__tenant_result') }}"
  block:
    - name: Report the tenants
      ansible.builtin.import_role:
        name: gpufleet.tenancy.tenant
        tasks_from: report

    - name: Find what is left to do for private tenants
      ansible.builtin.import_tasks: ../tasks/find_machines.yml
      when: not ansible_check_mode
