# The module stops wherever ports must move first, and goes on when it is called again.
- name: Hold the node and drain it
  gpufleet.tenancy.node_hold:
    inventory: "{{ __tenant_inventory }}"
    kubeconfig: "{{ __tenant_host_kubeconfig or omit }}"
    fabric: "{{ __tenant_fabric }}"
    resume: "{{ __tenant_resume }}"
  register: __tenant_result
  vars:
    ansible_connection: local
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"

- name: Summarise the hold
  gpufleet.tenancy.show:
    lines: "{{ __tenant_result.summary }}"
  when: __tenant_result.summary | length > 0

- name: Have the fabric follow the node
  ansible.builtin.include_tasks: fabric.yml
  when: __tenant_result.pending | length > 0
