- name: Restore a tenant or the site
  ansible.builtin.import_playbook: gpufleet.tenancy.restore
