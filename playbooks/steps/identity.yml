- name: Install the identity gateway
  hosts: localhost
  gather_facts: false
  vars:
    ansible_connection: local
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  tasks:
    - name: Install the gateway, if the site has one
      when:
        # Regions without a domain are a mistake for the role to report, not a reason to skip it.
        - identity_gateway_domain | default('', true) != '' or identity_gateway_regions | default([], true) != []
          or identity_gateway_state | default('present') != 'present'
        - not (ansible_check_mode and lookup('gpufleet.tenancy.host_is_unbuilt'))
      tags: [identity_gateway]
      block:
        - name: Make sure of the host
          ansible.builtin.import_tasks: ../tasks/name_host.yml
          vars:
            __site_context: "{{ identity_gateway_context | default(none) }}"

        - name: Install the central gateway on the host cluster, and its regions
          ansible.builtin.include_role:
            name: gpufleet.tenancy.identity_gateway
            apply: {tags: [identity_gateway]}
          vars:
            identity_gateway_kubeconfig: "{{ lookup('gpufleet.tenancy.host_kubeconfig') }}"
