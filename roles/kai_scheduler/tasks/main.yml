- name: Check the variables and the cluster
  gpufleet.tenancy.kai_scheduler_setup:
    kubeconfig: "{{ kai_scheduler_kubeconfig | default(omit, true) }}"
    context: "{{ kai_scheduler_context | default(omit, true) }}"
    step: before
    variables: "{{ __kai_scheduler_variables }}"
  register: __kai_scheduler_plan

- name: Install or remove KAI Scheduler
  gpufleet.tenancy.stack_instance:
    kubeconfig: "{{ kai_scheduler_kubeconfig | default(omit, true) }}"
    context: "{{ kai_scheduler_context | default(omit, true) }}"
    name: kai-scheduler
    state: "{{ __kai_scheduler_plan.state }}"
    src: "{{ role_path }}/files/stack.yaml"
    adopt: "{{ __kai_scheduler_plan.adopt }}"
    task_timeout: "{{ __kai_scheduler_plan.task_timeout }}"
    overrides:
      - task: chart
        chart: "{{ kai_scheduler_chart | default({}, true) | combine({'version': __kai_scheduler_plan.version}) }}"
        values: >-
          {{ __kai_scheduler_plan.helm_values | combine(kai_scheduler_values | default({}, true), recursive=true) }}
  register: __kai_scheduler_stack

- name: Wait until KAI schedules, and close its default queue
  gpufleet.tenancy.kai_scheduler_setup:
    kubeconfig: "{{ kai_scheduler_kubeconfig | default(omit, true) }}"
    context: "{{ kai_scheduler_context | default(omit, true) }}"
    step: after
    variables: "{{ __kai_scheduler_variables }}"
    stack_changed: "{{ __kai_scheduler_stack is changed }}"
