- name: Onboard tenants
  ansible.builtin.import_playbook: playbooks/onboard_tenant.yml
