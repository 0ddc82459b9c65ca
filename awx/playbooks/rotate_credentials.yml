- name: Rotate a tenant's credentials
  ansible.builtin.import_playbook: gpufleet.tenancy.rotate_credentials
