# Any step of a playbook may be the first to run, and only the first needs to ask.
- name: Make sure of the host cluster
  when: __site_host is undefined
  block:
    - name: Refuse a host other than site_cluster_id
      gpufleet.tenancy.host_cluster_info:
        kubeconfig: "{{ lookup('gpufleet.tenancy.host_kubeconfig') or omit }}"
        cluster_id: "{{ site_cluster_id if 'site_cluster_id' in query('ansible.builtin.varnames', '^site_') else omit }}"
      delegate_to: localhost
      vars:
        ansible_connection: local
        ansible_become: false
        ansible_python_interpreter: "{{ ansible_playbook_python }}"
      register: __site_found

    - name: Name the host
      ansible.builtin.debug:
        msg: "{{ __site_found.summary }}"

    - name: Remember that the host is the right one
      ansible.builtin.set_fact:
        __site_host: "{{ __site_found.cluster_id }}"
