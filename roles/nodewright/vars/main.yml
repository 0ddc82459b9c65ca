__nodewright_names: "{{ query('ansible.builtin.varnames', '^nodewright_') }}"
__nodewright_variables: >-
  {{ dict(__nodewright_names | zip(query('ansible.builtin.vars', *__nodewright_names))) }}
