- name: Offboard tenants
  ansible.builtin.import_playbook: playbooks/offboard_tenant.yml
