- name: Install or remove KAI Scheduler
  gpufleet.tenancy.site_install:
    part: KAI Scheduler
    kubeconfig: "{{ kai_scheduler_kubeconfig | default(omit, true) }}"
    context: "{{ kai_scheduler_context | default(omit, true) }}"
    src: "{{ role_path }}/files"
    variables: "{{ __kai_scheduler_variables }}"
