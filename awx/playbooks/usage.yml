- name: Count the tenants' usage
  ansible.builtin.import_playbook: gpufleet.tenancy.usage
