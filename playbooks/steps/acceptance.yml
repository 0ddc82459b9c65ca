- name: Say whether new nodes must pass an acceptance
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Apply accept_required, if it is set
      ansible.builtin.include_role:
        name: gpufleet.tenancy.tenant
        tasks_from: accept
      vars:
        __tenant_run_tests: false
      when:
        - accept_required is defined
        - not (ansible_check_mode and lookup('gpufleet.tenancy.host_is_unbuilt'))
