- name: Choose the tenant
  hosts: localhost:tenants
  gather_facts: false
  run_once: true  # noqa: run-once[play]
  vars:
    __tenant_chosen: "{{ tenant_name | default('', true) | string | trim }}"
  tasks:
    - name: Refuse a run that names no tenant
      ansible.builtin.assert:
        that: __tenant_chosen != '' or ansible_limit is defined
        fail_msg: Name the tenant to delete, with -e tenant_name=NAME -e tenant_confirm_delete=NAME.
        quiet: true

    - name: Choose the tenant that was named
      ansible.builtin.import_tasks: tasks/choose_tenant.yml

- name: Offboard the tenant
  hosts: "{{ '__tenant_chosen_hosts' if tenant_name | default('', true) | string | trim else 'tenants' }}"
  gather_facts: false
  vars:
    # A tenant is no machine, whatever the inventory says of all hosts.
    ansible_connection: local
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  tasks:
    - name: Offboard the tenant
      ansible.builtin.import_role:
        name: gpufleet.tenancy.tenant
        tasks_from: offboard
