- name: Install the central Run:ai control plane
  hosts: localhost
  gather_facts: false
  vars:
    ansible_connection: local
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  tasks:
    - name: Install Run:ai, if it is enabled
      when:
        - runai_enabled | default(false) | bool or runai_state | default('present') != 'present'
        - not (ansible_check_mode and lookup('gpufleet.tenancy.host_is_unbuilt'))
      tags: [runai]
      block:
        - name: Make sure of the host
          ansible.builtin.import_tasks: ../tasks/name_host.yml
          vars:
            __site_context: "{{ runai_context | default(none) }}"

        - name: Install Run:ai on the host cluster
          ansible.builtin.include_role:
            name: gpufleet.tenancy.runai
            apply: {tags: [runai]}
          vars:
            runai_kubeconfig: "{{ lookup('gpufleet.tenancy.host_kubeconfig') }}"
            runai_environment: host
