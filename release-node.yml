- name: Release a node
  ansible.builtin.import_playbook: playbooks/release_node.yml
