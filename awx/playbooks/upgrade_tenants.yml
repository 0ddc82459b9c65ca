- name: Upgrade tenants
  ansible.builtin.import_playbook: gpufleet.tenancy.upgrade_tenants
