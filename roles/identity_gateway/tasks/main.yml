- name: Install or remove the central gateway and its regions
  gpufleet.tenancy.site_install:
    part: Identity gateway
    kubeconfig: "{{ identity_gateway_kubeconfig | default(omit, true) }}"
    context: "{{ identity_gateway_context | default(omit, true) }}"
    src: "{{ role_path }}/files"
    variables: "{{ __identity_gateway_variables }}"
