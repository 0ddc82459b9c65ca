- name: Build the site
  ansible.builtin.import_playbook: playbooks/site.yml
