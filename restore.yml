- name: Restore a tenant or the site
  ansible.builtin.import_playbook: playbooks/restore.yml
