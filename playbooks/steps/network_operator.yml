- name: Install the Network Operator
  hosts: localhost
  gather_facts: false
  vars:
    ansible_connection: local
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  tasks:
    - name: Install the Network Operator, if it is enabled
      when:
        - network_operator_enabled | default(false) | bool or network_operator_state | default('present') != 'present'
        - not (ansible_check_mode and lookup('gpufleet.tenancy.host_is_unbuilt'))
      tags: [network_operator]
      block:
        - name: Make sure of the host
          ansible.builtin.import_tasks: ../tasks/name_host.yml
          vars:
            __site_context: "{{ network_operator_context | default(none) }}"

        - name: Install the Network Operator on the host cluster
          ansible.builtin.include_role:
            name: gpufleet.tenancy.network_operator
            apply: {tags: [network_operator]}
          vars:
            network_operator_kubeconfig: "{{ lookup('gpufleet.tenancy.host_kubeconfig') }}"
