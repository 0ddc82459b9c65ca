- name: Count the tenants' usage
  ansible.builtin.import_playbook: playbooks/usage.yml
