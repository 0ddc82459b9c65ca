# Every host of the play sees an extra variable, so tenant_name must not make each of them into that tenant.
- name: Onboard and report the tenant, unless tenant_name selects another host of the play
  when: >-
    __tenant_name == inventory_hostname or __tenant_name not in ansible_play_hosts_all
    or 'tenant_name' not in lookup('gpufleet.tenancy.tenant_variables', extra_only=true)
  block:
    - name: Onboard the tenant
      ansible.builtin.import_tasks: advance.yml
      vars:
        __tenant_state: present
        __tenant_resume: {}

    - name: Report the tenant
      ansible.builtin.import_tasks: report.yml
