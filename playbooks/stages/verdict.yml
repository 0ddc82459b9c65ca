- name: Give each tenant the plan's verdict
  ansible.builtin.assert:
    that: __tenant_turn.refusal == ''
    fail_msg: "{{ __tenant_turn.refusal }}"
    quiet: true
  changed_when: __tenant_turn.differs
