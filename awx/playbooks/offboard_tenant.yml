- name: Offboard a tenant
  ansible.builtin.import_playbook: gpufleet.tenancy.offboard_tenant
