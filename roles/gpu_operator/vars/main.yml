__gpu_operator_names: "{{ query('ansible.builtin.varnames', '^gpu_operator_') }}"
__gpu_operator_variables: >-
  {{ dict(__gpu_operator_names | zip(query('ansible.builtin.vars', *__gpu_operator_names))) }}
