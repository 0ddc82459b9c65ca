- name: Refuse a second operator
  ansible.builtin.assert:
    that: __nodewright_now.operator == {} or __nodewright_is_ours
    fail_msg: >-
      NodeWright already runs in namespace {{ __nodewright_now.operator.namespace | default('') }}, as release
      '{{ __nodewright_now.operator.release | default('') }}'. node_package works with that one, so leave this role out;
      or set nodewright_namespace, nodewright_release_name and nodewright_adopt to take it over.
    quiet: true

- name: Refuse an upgrade in the middle of a rollout
  vars:
    __nodewright_running: >-
      {{ __nodewright_now.resources | selectattr('status', 'in', ['in_progress', 'blocked']) | map(attribute='name') }}
    __nodewright_installed: "{{ __nodewright_now.operator.chart_version | default(nodewright_chart_version) }}"
  ansible.builtin.assert:
    that: __nodewright_running == [] or __nodewright_installed.lstrip('v') == nodewright_chart_version.lstrip('v')
    fail_msg: >-
      Upgrading NodeWright now could leave nodes cordoned; let {{ __nodewright_running | join(', ') }} finish first.
    quiet: true

- name: Install NodeWright
  gpufleet.tenancy.stack_instance:
    kubeconfig: "{{ nodewright_kubeconfig | default(omit, true) }}"
    context: "{{ nodewright_context | default(omit, true) }}"
    name: nodewright
    src: "{{ role_path }}/files/stack.yaml"
    adopt: "{{ nodewright_adopt }}"
    task_timeout: "{{ nodewright_timeout }}"
    overrides:
      - task: operator
        namespace: "{{ nodewright_namespace }}"
        release_name: "{{ nodewright_release_name }}"
        chart: "{{ nodewright_chart | combine({'version': nodewright_chart_version}) }}"
        values: "{{ __nodewright_values | combine(nodewright_values, recursive=true) }}"
        wait: "{{ nodewright_wait }}"
