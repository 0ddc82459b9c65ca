- name: Install NodeWright
  hosts: localhost
  gather_facts: false
  vars:
    # Modules start in the playbook's folder, so the path must not be relative.
    __site_own_kubeconfig: "{{ 'kubeconfigs/host.yaml' | realpath if groups.control_plane | default([]) else '' }}"
  tasks:
    - name: Install NodeWright on the host cluster
      ansible.builtin.include_role:
        name: gpufleet.tenancy.nodewright
      vars:
        nodewright_kubeconfig: "{{ site_kubeconfig | default(__site_own_kubeconfig, true) }}"
      when: nodewright_enabled | default(false) | bool
