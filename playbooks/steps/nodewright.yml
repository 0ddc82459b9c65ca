- name: Install NodeWright
  hosts: localhost
  gather_facts: false
  vars:
    ansible_connection: local
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  tasks:
    - name: Install NodeWright, if it is enabled
      when:
        - nodewright_enabled | default(false) | bool or nodewright_state | default('present') != 'present'
        - not (ansible_check_mode and lookup('gpufleet.tenancy.host_is_unbuilt'))
      tags: [nodewright]
      block:
        - name: Make sure of the host
          ansible.builtin.import_tasks: ../tasks/name_host.yml
          vars:
            __site_context: "{{ nodewright_context | default(none) }}"

        - name: Install NodeWright on the host cluster
          ansible.builtin.include_role:
            name: gpufleet.tenancy.nodewright
            apply: {tags: [nodewright]}
          vars:
            nodewright_kubeconfig: "{{ lookup('gpufleet.tenancy.host_kubeconfig') }}"
