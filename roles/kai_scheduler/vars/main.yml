__kai_scheduler_names: "{{ query('ansible.builtin.varnames', '^kai_scheduler_') }}"
__kai_scheduler_variables: >-
  {{ dict(__kai_scheduler_names | zip(query('ansible.builtin.vars', *__kai_scheduler_names))) }}
