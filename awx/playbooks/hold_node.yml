- name: Hold a node
  ansible.builtin.import_playbook: gpufleet.tenancy.hold_node
