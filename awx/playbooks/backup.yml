- name: Back up the fleet
  ansible.builtin.import_playbook: gpufleet.tenancy.backup
