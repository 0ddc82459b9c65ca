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
  vars:
    # A tenant is no machine, whatever the inventory says of all hosts.
    ansible_connection: local
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  roles:
    - gpufleet.tenancy.tenant
