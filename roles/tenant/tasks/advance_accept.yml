# The module stops wherever ports must move first, and goes on when it is called again.
- name: Hold, test and release the nodes
  gpufleet.tenancy.node_accept:
    inventory: "{{ __tenant_inventory }}"
    kubeconfig: "{{ __tenant_host_kubeconfig or omit }}"
    run_tests: "{{ __tenant_run_tests | default(true) }}"
    fabric: "{{ __tenant_fabric }}"
    resume: "{{ __tenant_resume }}"
  register: __tenant_result
  vars:
    ansible_connection: local
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"

- name: Summarise the acceptance
  gpufleet.tenancy.show:
    lines: "{{ __tenant_result.summary }}"
  when: __tenant_result.summary | length > 0

- name: Have the fabric follow the nodes
  ansible.builtin.include_tasks: fabric.yml
  when: __tenant_result.pending | length > 0
