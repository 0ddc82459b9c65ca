- name: Rotate a tenant's credentials
  ansible.builtin.import_playbook: playbooks/rotate_credentials.yml
