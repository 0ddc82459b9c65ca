- name: Move a node
  ansible.builtin.import_playbook: playbooks/move_node.yml
