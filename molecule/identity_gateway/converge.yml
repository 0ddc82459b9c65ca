- name: Install the identity gateway
  ansible.builtin.import_playbook: ../../playbooks/site/identity.yml
