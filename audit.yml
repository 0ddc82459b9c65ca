- name: Audit the fleet
  ansible.builtin.import_playbook: playbooks/audit.yml
