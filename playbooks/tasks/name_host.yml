# Any step of a playbook may be the first to run, and each role may choose a context of its own.
- name: Make sure of the host cluster
  when: __site_context | default('', true) not in __site_checked | default([])
  block:
    - name: Refuse a host other than site_cluster_id
      gpufleet.tenancy.host_cluster_info:
        kubeconfig: "{{ lookup('gpufleet.tenancy.host_kubeconfig') or omit }}"
        context: "{{ __site_context | default(omit, true) }}"
        cluster_id: "{{ site_cluster_id if 'site_cluster_id' in query('ansible.builtin.varnames', '^site_') else omit }}"
        may_be_down: "{{ __site_may_be_down | default(false) }}"
      delegate_to: localhost
      vars:
        ansible_connection: local
        ansible_become: false
        ansible_python_interpreter: "{{ ansible_playbook_python }}"
      register: __site_found

    - name: Name the host
      gpufleet.tenancy.show:
        lines: ["{{ __site_found.summary | default('The host does not answer.') }}"]

    - name: Remember that the host is the right one
      ansible.builtin.set_fact:
        __site_checked: "{{ __site_checked | default([]) + [__site_context | default('', true)] }}"
      when: __site_found.summary is defined
