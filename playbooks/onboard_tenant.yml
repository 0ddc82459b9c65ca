# Ansible spends time on every host of a play, also where its tasks run once. --limit may leave localhost out.
- name: Plan for the tenants
  hosts: >-
    {{ 'localhost' if tenant_name | default('', true) | string | trim and ansible_limit is undefined
       else 'localhost:tenants' }}
  gather_facts: false
  strategy: ansible.builtin.linear
  run_once: true  # noqa: run-once[play]
  vars:
    __tenant_chosen: "{{ tenant_name | default('', true) | string | trim }}"
  tasks:
    - name: Choose the tenant that was named
      ansible.builtin.import_tasks: tasks/choose_tenant.yml

    - name: Make the plan
      ansible.builtin.import_role:
        name: gpufleet.tenancy.tenant
        tasks_from: plan

# A group that may not exist would be warned of.
- name: Onboard the tenants that differ
  hosts: "{{ '__tenant_due' if '__tenant_due' in groups else '!all' }}"
  gather_facts: false
  # One stage must end for all before the next begins.
  strategy: ansible.builtin.linear
  tasks:
    - name: Follow the plan
      ansible.builtin.include_tasks: stages/{{ __tenant_stage.name }}.yml
      loop: "{{ __tenant_turn.stages }}"
      loop_control:
        loop_var: __tenant_stage
        label: "{{ __tenant_stage.values() | join(' ') }}"

- name: Go on with the private tenants
  ansible.builtin.import_playbook: tenants/private.yml
