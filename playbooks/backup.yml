# One host acts for the whole fleet. The tenants are here for a --limit that leaves localhost out.
- name: Back up the fleet
  hosts: localhost:tenants
  gather_facts: false
  run_once: true  # noqa: run-once[play]
  tasks:
    - name: Back up the tenants and the site's state
      ansible.builtin.import_role:
        name: gpufleet.tenancy.tenant
        tasks_from: backup
