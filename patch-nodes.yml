- name: Patch nodes
  ansible.builtin.import_playbook: playbooks/patch_nodes.yml
