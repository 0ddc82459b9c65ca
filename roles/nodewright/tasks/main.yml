- name: Read NodeWright and its rollouts
  gpufleet.tenancy.node_package_info:
    kubeconfig: "{{ nodewright_kubeconfig | default(omit, true) }}"
    context: "{{ nodewright_context | default(omit, true) }}"
  register: __nodewright_now

- name: Bring NodeWright to its state
  ansible.builtin.include_tasks: "{{ nodewright_state }}.yml"
