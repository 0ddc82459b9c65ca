- name: Put up the fences of a tenant that is gone
  ansible.builtin.include_tasks: advance.yml
  vars:
    __tenant_state: present
    __tenant_resume: {turn: {restores: true}}
  when: __tenant_restore_turn.is_gone

- name: Load the data
  when: __tenant_restore_turn.needs_data
  block:
    - name: Replace the tenant's data
      gpufleet.tenancy.tenant_restore:
        inventory: "{{ __tenant_own_inventory }}"
        kubeconfig: "{{ __tenant_host_kubeconfig or omit }}"
        answered: "{{ lookup('gpufleet.tenancy.tenant_variables', extra_only=true) | list }}"
        machines: "{{ __tenant_free_servers }}"
        fabric: "{{ __tenant_fabric }}"
        load: {name: "{{ __tenant_restore_turn.name }}", source: "{{ __tenant_restore_turn.source }}"}
      register: __tenant_loaded
      vars:
        ansible_connection: local
        ansible_become: false
        ansible_python_interpreter: "{{ ansible_playbook_python }}"

    - name: Summarise the load
      gpufleet.tenancy.show:
        lines: "{{ __tenant_loaded.summary }}"

- name: Bring its logins, policies and Stacks up to date
  ansible.builtin.import_tasks: advance.yml
  vars:
    __tenant_state: present
    __tenant_resume: {}

- name: Report the tenant
  ansible.builtin.import_tasks: report.yml
