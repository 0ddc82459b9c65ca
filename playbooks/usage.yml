# One host acts for the whole fleet. The tenants are here for a --limit that leaves localhost out.
- name: Count the tenants' usage
  hosts: localhost:tenants
  gather_facts: false
  run_once: true  # noqa: run-once[play]
  tasks:
    - name: Count GPU-hours
      ansible.builtin.import_role:
        name: gpufleet.tenancy.tenant
        tasks_from: usage
