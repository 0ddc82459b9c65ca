- name: Make sure of the host, unless the entry is for another cluster
  ansible.builtin.import_tasks: name_host.yml
  when: >-
    node_packages[__patch_index] | combine(node_package_overrides | default({}))
    | intersect(['kubeconfig', 'context', 'host']) | length == 0

- name: Roll out one entry
  module_defaults:
    gpufleet.tenancy.node_package: >-
      {{ __patch_connection | combine(node_packages[__patch_index], node_package_overrides | default({}),
                                      __patch_answers | default({})) }}
  block:
    - name: Roll out {{ node_packages[__patch_index].name }}
      gpufleet.tenancy.node_package:
        name: "{{ node_packages[__patch_index].name }}"
      register: __patch_result

    - name: Summarise {{ node_packages[__patch_index].name }}
      gpufleet.tenancy.show:
        lines: "{{ __patch_result.plan.summary | default([]) + ['status: ' ~ __patch_status] }}"
      vars:
        __patch_status: "{{ 'not started (check mode)' if ansible_check_mode and __patch_result is changed else __patch_result.status }}"
