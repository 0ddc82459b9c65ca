__network_operator_names: "{{ query('ansible.builtin.varnames', '^network_operator_') }}"
__network_operator_variables: >-
  {{ dict(__network_operator_names | zip(query('ansible.builtin.vars', *__network_operator_names))) }}
