- name: Install the central Run:ai control plane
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
    - name: Install Run:ai on the host cluster
      ansible.builtin.include_role:
        name: gpufleet.tenancy.runai
        apply: {tags: [runai]}
      vars:
        runai_kubeconfig: "{{ __site_kubeconfig }}"
        runai_environment: host
      when:
        - runai_enabled | default(false) | bool
        - not (ansible_check_mode and __site_is_unbuilt)
      tags: [runai]
