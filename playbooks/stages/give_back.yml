- name: Give back the nodes that pass to other tenants
  ansible.builtin.include_role:
    name: gpufleet.tenancy.tenant
    tasks_from: advance
  vars:
    __tenant_state: present
    __tenant_resume:
      turn:
        gives_back: true
        to_hold: "{{ __tenant_turn.to_hold }}"
        failed: "{{ __tenant_turn.waits_for | difference(ansible_play_hosts) }}"
  when: __tenant_turn.gives_back
