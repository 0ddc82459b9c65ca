- name: Install or remove NodeWright
  gpufleet.tenancy.site_install:
    part: NodeWright
    kubeconfig: "{{ nodewright_kubeconfig | default(omit, true) }}"
    context: "{{ nodewright_context | default(omit, true) }}"
    src: "{{ role_path }}/files"
    variables: "{{ __nodewright_variables }}"
