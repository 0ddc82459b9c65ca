- name: Hold a node
  ansible.builtin.import_playbook: playbooks/hold_node.yml
