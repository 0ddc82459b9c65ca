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
  tasks:
    - name: Offboard the tenant
      ansible.builtin.import_role:
        name: gpufleet.tenancy.tenant
        tasks_from: offboard

    - name: Find what is left to do for private tenants
      ansible.builtin.import_tasks: tasks/find_machines.yml
      vars:
        __tenant_results: "{{ ansible_play_hosts | map('extract', hostvars, '__tenant_result') }}"
      when: not ansible_check_mode

- name: Go on with the private tenants
  ansible.builtin.import_playbook: tenants/private.yml
