- name: Read what the inventory says of all tenants
  ansible.builtin.set_fact:
    __tenant_inventory: "{{ lookup('gpufleet.tenancy.declared_tenants', settings='usage_', only_chosen=true) }}"
  no_log: true

- name: Measure the period and keep its days
  gpufleet.tenancy.tenant_usage:
    inventory: "{{ __tenant_inventory }}"
    kubeconfig: "{{ __tenant_fleet_kubeconfig or omit }}"
  register: __tenant_usage
  vars:
    ansible_connection: local
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"

- name: Publish the figures to later jobs
  ansible.builtin.set_stats:
    data:
      gpufleet_usage: "{{ __tenant_usage.usage }}"
    aggregate: false

- name: Summarise the usage
  gpufleet.tenancy.show:
    lines: "{{ __tenant_usage.summary + ['Report: ' ~ __tenant_usage.files['usage.html'] | default('none is written in check mode')] }}"

- name: Fail if too much of the period is missing
  ansible.builtin.assert:
    that: __tenant_usage.usage.passed
    fail_msg: "{{ __tenant_usage.summary | last }}"
    quiet: true
