# Included, since a task that is skipped would overwrite the result of an earlier wave.
- name: Onboard the tenants of this wave
  ansible.builtin.include_role:
    name: gpufleet.tenancy.tenant
    tasks_from: advance
  vars:
    __tenant_state: present
    __tenant_resume:
      turn:
        spoken_for: "{{ __tenant_turn.spoken_for }}"
        planned: "{{ __tenant_turn.planned }}"
        failed: "{{ __tenant_turn.waits_for | difference(ansible_play_hosts) }}"
  when: __tenant_turn.wave == __tenant_stage.wave
