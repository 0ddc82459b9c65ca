- name: Move a node
  ansible.builtin.import_playbook: gpufleet.tenancy.move_node
