__runai_names: "{{ query('ansible.builtin.varnames', '^runai_') }}"
__runai_variables: >-
  {{ dict(__runai_names | zip(query('ansible.builtin.vars', *__runai_names))) }}
