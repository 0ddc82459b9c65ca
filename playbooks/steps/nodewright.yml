- name: Install NodeWright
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
    - name: Install NodeWright on the host cluster
      ansible.builtin.include_role:
        name: gpufleet.tenancy.nodewright
        apply: {tags: [nodewright]}
      vars:
        nodewright_kubeconfig: "{{ __site_kubeconfig }}"
      when:
        - nodewright_enabled | default(false) | bool
        - not (ansible_check_mode and __site_is_unbuilt)
      tags: [nodewright]
