- name: Install or remove the Network Operator
  gpufleet.tenancy.site_install:
    part: Network Operator
    kubeconfig: "{{ network_operator_kubeconfig | default(omit, true) }}"
    context: "{{ network_operator_context | default(omit, true) }}"
    src: "{{ role_path }}/files"
    variables: "{{ __network_operator_variables }}"
