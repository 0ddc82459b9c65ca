- name: Install the identity gateway
  ansible.builtin.import_playbook: ../../playbooks/steps/identity.yml
