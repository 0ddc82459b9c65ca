- name: Check the variables and the cluster
  gpufleet.tenancy.vcluster_platform_setup:
    kubeconfig: "{{ vcluster_platform_kubeconfig | default(omit, true) }}"
    context: "{{ vcluster_platform_context | default(omit, true) }}"
    step: before
    variables: "{{ __vcluster_platform_variables }}"
  register: __vcluster_platform_plan

- name: Install or remove vCluster Platform
  gpufleet.tenancy.stack_instance:
    kubeconfig: "{{ vcluster_platform_kubeconfig | default(omit, true) }}"
    context: "{{ vcluster_platform_context | default(omit, true) }}"
    name: vcluster-platform
    state: "{{ __vcluster_platform_plan.state }}"
    src: "{{ role_path }}/files/stack.yaml"
    adopt: "{{ __vcluster_platform_plan.adopt }}"
    task_timeout: "{{ __vcluster_platform_plan.task_timeout }}"
    overrides:
      - task: chart
        chart: "{{ vcluster_platform_chart | default({}, true) | combine({'version': __vcluster_platform_plan.version}) }}"
        values: >-
          {{ __vcluster_platform_plan.helm_values | combine(vcluster_platform_values | default({}, true), recursive=true) }}
  register: __vcluster_platform_stack

- name: Wait for the Platform, and make the tenants' licence
  gpufleet.tenancy.vcluster_platform_setup:
    kubeconfig: "{{ vcluster_platform_kubeconfig | default(omit, true) }}"
    context: "{{ vcluster_platform_context | default(omit, true) }}"
    step: after
    variables: "{{ __vcluster_platform_variables }}"
    stack_changed: "{{ __vcluster_platform_stack is changed }}"
