__vcluster_platform_names: "{{ query('ansible.builtin.varnames', '^vcluster_platform_') }}"
__vcluster_platform_variables: >-
  {{ dict(__vcluster_platform_names | zip(query('ansible.builtin.vars', *__vcluster_platform_names))) }}
