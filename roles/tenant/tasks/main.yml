- name: Onboard the tenant
  ansible.builtin.import_tasks: advance.yml
  vars:
    __tenant_state: present
    __tenant_resume: {}

- name: Report the tenant
  ansible.builtin.import_tasks: report.yml
