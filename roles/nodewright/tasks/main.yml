- name: Check the variables and the cluster
  gpufleet.tenancy.nodewright_setup:
    kubeconfig: "{{ nodewright_kubeconfig | default(omit, true) }}"
    context: "{{ nodewright_context | default(omit, true) }}"
    variables: "{{ __nodewright_variables }}"
  register: __nodewright_plan

- name: Install or remove NodeWright
  gpufleet.tenancy.stack_instance:
    kubeconfig: "{{ nodewright_kubeconfig | default(omit, true) }}"
    context: "{{ nodewright_context | default(omit, true) }}"
    name: nodewright
    state: "{{ __nodewright_plan.state }}"
    src: "{{ role_path }}/files/stack.yaml"
    adopt: "{{ __nodewright_plan.adopt }}"
    task_timeout: "{{ __nodewright_plan.task_timeout }}"
    overrides:
      - task: operator
        namespace: "{{ __nodewright_plan.namespace }}"
        release_name: "{{ __nodewright_plan.release_name }}"
        chart: "{{ nodewright_chart | default({}, true) | combine({'version': __nodewright_plan.version}) }}"
        values: "{{ __nodewright_plan.helm_values | combine(nodewright_values | default({}, true), recursive=true) }}"
        wait: "{{ __nodewright_plan.wait }}"
