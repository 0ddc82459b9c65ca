- name: Run the site's fabric play
  ansible.builtin.import_playbook: ../../playbooks/steps/fabric.yml
