# tenant_name alone chooses the tenant. The tenants are here for a --limit that leaves localhost out.
- name: Rotate a tenant's credentials
  hosts: localhost:tenants
  gather_facts: false
  run_once: true  # noqa: run-once[play]
  tasks:
    - name: Replace the tenant's keys
      ansible.builtin.import_role:
        name: gpufleet.tenancy.tenant
        tasks_from: rotate
