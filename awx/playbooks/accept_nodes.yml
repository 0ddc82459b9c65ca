- name: Accept nodes
  ansible.builtin.import_playbook: gpufleet.tenancy.accept_nodes
