- name: Onboard the tenants
  ansible.builtin.import_playbook: gpufleet.tenancy.onboard_tenant
