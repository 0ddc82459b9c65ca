- name: Install the identity gateway
  hosts: localhost
  gather_facts: false
  vars:
    ansible_connection: local
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    __site_kubeconfig: "{{ lookup('gpufleet.tenancy.host_kubeconfig') }}"
    __site_is_unbuilt: >-
      {{ groups.control_plane | default([]) != []
      and __site_kubeconfig is string and __site_kubeconfig is abs and __site_kubeconfig is not file }}
  tasks:
    - name: Install the central gateway on the host cluster, and its regions
      ansible.builtin.include_role:
        name: gpufleet.tenancy.identity_gateway
        apply: {tags: [identity_gateway]}
      vars:
        identity_gateway_kubeconfig: "{{ __site_kubeconfig }}"
      when:
        # Regions without a domain are a mistake for the role to report, not a reason to skip it.
        - identity_gateway_domain | default('', true) != '' or identity_gateway_regions | default([], true) != []
          or identity_gateway_state | default('present') != 'present'
        - not (ansible_check_mode and __site_is_unbuilt)
      tags: [identity_gateway]
