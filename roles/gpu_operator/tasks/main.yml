- name: Install or remove the GPU Operator
  gpufleet.tenancy.site_install:
    part: GPU Operator
    kubeconfig: "{{ gpu_operator_kubeconfig | default(omit, true) }}"
    context: "{{ gpu_operator_context | default(omit, true) }}"
    src: "{{ role_path }}/files"
    variables: "{{ __gpu_operator_variables }}"
