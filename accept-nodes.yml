- name: Accept nodes
  ansible.builtin.import_playbook: playbooks/accept_nodes.yml
