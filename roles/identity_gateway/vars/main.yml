__identity_gateway_names: "{{ query('ansible.builtin.varnames', '^identity_gateway_') }}"
__identity_gateway_variables: >-
  {{ dict(__identity_gateway_names | zip(query('ansible.builtin.vars', *__identity_gateway_names))) }}
