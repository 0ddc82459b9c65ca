- name: Release a node
  ansible.builtin.import_playbook: gpufleet.tenancy.release_node
