- name: Choose the tenants
  hosts: localhost:tenants
  gather_facts: false
  run_once: true  # noqa: run-once[play]
  vars:
    __tenant_chosen: "{{ tenant_name | default('', true) | string | trim }}"
  tasks:
    - name: Choose the tenant that was named
      ansible.builtin.import_tasks: tasks/choose_tenant.yml

- name: Onboard the tenants
  hosts: "{{ '__tenant_chosen_hosts' if tenant_name | default('', true) | string | trim else 'tenants' }}"
  gather_facts: false
  tasks:
    # Each task costs a process for each host, so all that can be is done once for all.
    - name: Onboard the tenant
      ansible.builtin.import_role:
        name: gpufleet.tenancy.tenant
        tasks_from: advance
      vars:
        __tenant_state: present
        __tenant_resume: {}

    - name: Go over all tenants
      run_once: true  # noqa: run-once[task]
      vars:
        __tenant_results: "{{ ansible_play_hosts | map('extract', hostvars, '__tenant_result') }}"
      block:
        - name: Report the tenants
          ansible.builtin.import_role:
            name: gpufleet.tenancy.tenant
            tasks_from: report

        - name: Find what is left to do for private tenants
          ansible.builtin.import_tasks: tasks/find_machines.yml
          when: not ansible_check_mode

- name: Go on with the private tenants
  ansible.builtin.import_playbook: tenants/private.yml
