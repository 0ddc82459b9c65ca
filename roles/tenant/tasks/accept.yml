- name: Read what the inventory says of all tenants
  ansible.builtin.set_fact:
    __tenant_inventory: "{{ lookup('gpufleet.tenancy.declared_tenants', settings='accept_') }}"
  no_log: true

- name: Accept the nodes
  ansible.builtin.import_tasks: advance_accept.yml
  vars:
    __tenant_host_kubeconfig: "{{ __tenant_fleet_kubeconfig }}"
    __tenant_host_context: "{{ __tenant_fleet.tenant_host_context | default(none) }}"
    __tenant_caller: advance_accept.yml
    __tenant_resume: {}

- name: Give the verdict
  when: __tenant_result.acceptance is defined
  block:
    - name: Publish the verdict to later jobs
      ansible.builtin.set_stats:
        data:
          gpufleet_acceptance: "{{ __tenant_result.acceptance }}"
        aggregate: false

    - name: Fail unless every node has passed
      ansible.builtin.assert:
        that: __tenant_result.acceptance.passed
        fail_msg: Not every node passes, and the summary above says why. Such a node stays held.
        quiet: true
