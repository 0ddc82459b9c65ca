- name: Install or remove vCluster Platform
  gpufleet.tenancy.site_install:
    part: vCluster Platform
    kubeconfig: "{{ vcluster_platform_kubeconfig | default(omit, true) }}"
    context: "{{ vcluster_platform_context | default(omit, true) }}"
    src: "{{ role_path }}/files"
    variables: "{{ __vcluster_platform_variables }}"
