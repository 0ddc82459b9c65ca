- name: Offboard every tenant
  hosts: tenants
  connection: local
  gather_facts: false
  tasks:
    - name: Offboard the tenant
      ansible.builtin.import_role:
        name: gpufleet.tenancy.tenant
        tasks_from: offboard
      vars:
        tenant_confirm_delete: "{{ inventory_hostname }}"
