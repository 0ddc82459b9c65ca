- name: Turn the servers into a cluster
  # By name, since a pattern would warn at a site that has neither group.
  hosts: "{{ groups['control_plane'] | default([]) + groups['workers'] | default([]) or ['!all'] }}"
  gather_facts: false
  roles:
    - role: gpufleet.tenancy.vcluster_standalone
      vcluster_standalone_kubeconfig: "{{ site_kubeconfig | default('kubeconfigs/host.yaml', true) }}"
