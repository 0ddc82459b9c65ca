- name: Install or remove the Run:ai environment
  gpufleet.tenancy.site_install:
    part: Run:ai
    kubeconfig: "{{ runai_kubeconfig | default(omit, true) }}"
    context: "{{ runai_context | default(omit, true) }}"
    src: "{{ role_path }}/files"
    variables: "{{ __runai_variables }}"
  register: __runai_result

- name: Say where Run:ai is
  gpufleet.tenancy.show:
    lines: ["Run:ai is at {{ __runai_result.url }}"]
  when: __runai_result.url | default(none) is not none
