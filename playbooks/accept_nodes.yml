# One host acts for the whole fleet. The tenants are here for a --limit that leaves localhost out.
- name: Accept nodes
  hosts: localhost:tenants
  gather_facts: false
  run_once: true  # noqa: run-once[play]
  tasks:
    - name: Test the nodes, and release those that pass
      ansible.builtin.import_role:
        name: gpufleet.tenancy.tenant
        tasks_from: accept
