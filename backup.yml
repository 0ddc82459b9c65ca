- name: Back up the fleet
  ansible.builtin.import_playbook: playbooks/backup.yml
