- name: Gather the private tenants, which go on once their machines are done
  ansible.builtin.add_host:
    name: "{{ item.0 }}"
    groups: [__tenant_waiting]
  loop: "{{ __tenant_hosts | default(ansible_play_hosts) | zip(__tenant_results) | selectattr('1.pending.machines', 'defined') }}"
  loop_control:
    label: "{{ item.0 }}"
  changed_when: false

# Last, since Ansible counts each host that is added among this play's.
- name: Gather the private machines that have to be joined or reset
  ansible.builtin.add_host:
    name: "{{ item.name }}"
    groups: [__tenant_machines]
    __tenant_machine: "{{ item }}"
  loop: "{{ __tenant_results | map(attribute='machines') | flatten }}"
  loop_control:
    label: "{{ item.name }}"
  changed_when: false
