- name: Check the variables and the cluster
  gpufleet.tenancy.gpu_operator_setup:
    kubeconfig: "{{ gpu_operator_kubeconfig | default(omit, true) }}"
    context: "{{ gpu_operator_context | default(omit, true) }}"
    step: before
    variables: "{{ __gpu_operator_variables }}"
  register: __gpu_operator_plan

- name: Install or remove the GPU Operator
  gpufleet.tenancy.stack_instance:
    kubeconfig: "{{ gpu_operator_kubeconfig | default(omit, true) }}"
    context: "{{ gpu_operator_context | default(omit, true) }}"
    name: gpu-operator
    state: "{{ __gpu_operator_plan.state }}"
    src: "{{ role_path }}/files/stack.yaml"
    adopt: "{{ __gpu_operator_plan.adopt }}"
    task_timeout: "{{ __gpu_operator_plan.task_timeout }}"
    overrides:
      - task: chart
        chart: "{{ gpu_operator_chart | default({}, true) | combine({'version': __gpu_operator_plan.version}) }}"
        values: >-
          {{ __gpu_operator_plan.helm_values | combine(gpu_operator_values | default({}, true), recursive=true) }}
        refresh_crds: "{{ __gpu_operator_plan.upgrade_crds }}"
        # The chart's hook upgrades the CRDs only after Helm has checked against the old ones.
        disable_openapi_validation: true
  register: __gpu_operator_stack

- name: Wait until the GPUs work
  gpufleet.tenancy.gpu_operator_setup:
    kubeconfig: "{{ gpu_operator_kubeconfig | default(omit, true) }}"
    context: "{{ gpu_operator_context | default(omit, true) }}"
    step: after
    variables: "{{ __gpu_operator_variables }}"
    stack_changed: "{{ __gpu_operator_stack is changed }}"
