- name: Upgrade tenants
  ansible.builtin.import_playbook: playbooks/upgrade_tenants.yml
