- name: Turn the servers into a cluster
  # By name, since a pattern would warn at a site that has neither group.
  hosts: "{{ groups['control_plane'] | default([]) + groups['workers'] | default([]) or ['!all'] }}"
  gather_facts: false
  pre_tasks:
    - name: Make sure of the host, once it is built
      ansible.builtin.import_tasks: ../tasks/name_host.yml
      vars:
        __site_may_be_down: true
      when: lookup('gpufleet.tenancy.host_kubeconfig') is file
      run_once: true # noqa: run-once[task]
  roles:
    - role: gpufleet.tenancy.vcluster_standalone
      vcluster_standalone_kubeconfig: "{{ site_kubeconfig | default('kubeconfigs/host.yaml', true) }}"
