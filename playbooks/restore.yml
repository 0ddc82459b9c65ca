# One host acts for the whole fleet. The tenants are here for a --limit that leaves localhost out.
- name: Check the backups and make the plan
  hosts: localhost:tenants
  gather_facts: false
  run_once: true  # noqa: run-once[play]
  tasks:
    - name: Prepare the restore
      ansible.builtin.import_role:
        name: gpufleet.tenancy.tenant
        tasks_from: restore

# A group that may not exist would be warned of.
- name: Restore the tenants
  hosts: "{{ '__tenant_restoring' if '__tenant_restoring' in groups else '!all' }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Restore the tenant
      ansible.builtin.import_role:
        name: gpufleet.tenancy.tenant
        tasks_from: restore_tenant

    - name: Find what is left to do for private tenants
      ansible.builtin.import_tasks: tasks/find_machines.yml
      vars:
        __tenant_results: "{{ ansible_play_hosts | map('extract', hostvars, '__tenant_result') }}"

- name: Go on with the private tenants
  ansible.builtin.import_playbook: tenants/private.yml
