- name: Read what the inventory says of all tenants
  ansible.builtin.set_fact:
    __tenant_inventory: "{{ lookup('gpufleet.tenancy.declared_tenants', settings='audit_', only_chosen=true) }}"
  no_log: true

- name: Audit the fabric and the tenants
  block:
    - name: Read the fabric, if there is one
      when: ib_fabric_backend | default('', true) | length > 0
      # The audit reports a manager that does not answer, and goes on.
      ignore_unreachable: true
      block:
        - name: Judge the fabric
          ansible.builtin.include_role:
            name: gpufleet.tenancy.ib_fabric
            tasks_from: audit
          vars:
            ib_fabric_kubeconfig: "{{ __tenant_fleet_kubeconfig }}"
            ib_fabric_context: "{{ __tenant_fleet.tenant_host_context | default(none) }}"
      rescue:
        - name: Keep the error for the report
          ansible.builtin.set_fact:
            __tenant_fabric_error: {msg: "{{ ansible_failed_result.msg }}"}

    - name: Check and probe every tenant
      gpufleet.tenancy.tenant_audit:
        inventory: "{{ __tenant_inventory }}"
        kubeconfig: "{{ __tenant_fleet_kubeconfig or omit }}"
        limit: "{{ ansible_play_hosts_all if ansible_limit is defined else omit }}"
        answered: "{{ lookup('gpufleet.tenancy.tenant_variables', extra_only=true) | list }}"
        # AWX's slices are jobs of a workflow, and nothing else tells them apart.
        may_be_sliced: "{{ awx_workflow_job_id is defined }}"
        fabric: "{{ __tenant_fabric }}"
        fabric_audit: "{{ __tenant_fabric_error | default(ib_fabric_audit) | default(omit) }}"
      register: __tenant_audit
      vars:
        ansible_connection: local
        ansible_become: false
        ansible_python_interpreter: "{{ ansible_playbook_python }}"

- name: Publish the verdict to later jobs
  ansible.builtin.set_stats:
    data:
      gpufleet_audit: "{{ __tenant_audit.audit }}"
    aggregate: false

- name: Summarise the audit
  gpufleet.tenancy.show:
    lines: "{{ __tenant_audit.summary + ['Report: ' ~ __tenant_audit.reports.html | default('none is written in check mode')] }}"

- name: Fail on findings that are severe enough
  ansible.builtin.assert:
    that: __tenant_audit.audit.passed
    fail_msg: "{{ __tenant_audit.summary | last }} The summary above gives each fix; audit_fail_on sets what fails a run."
    quiet: true
