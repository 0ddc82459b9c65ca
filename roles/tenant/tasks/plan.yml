- name: Judge the tenants together
  gpufleet.tenancy.tenant_plan:
    hosts: >-
      {{ (groups.__tenant_chosen_hosts | intersect([__tenant_chosen]) or groups.__tenant_chosen_hosts) if __tenant_chosen
         else ansible_play_hosts | intersect(groups.tenants | default([])) }}
    # AWX's slices are jobs of a workflow, and nothing else tells them apart.
    is_whole: "{{ not __tenant_chosen and ansible_limit is undefined and awx_workflow_job_id is undefined }}"
    earlier: "{{ groups.__tenant_due | default([]) }}"
  register: __tenant_plan
  # A tenant is no machine, whatever the inventory says of all hosts.
  vars:
    ansible_connection: local
    ansible_become: false

- name: Publish the unchanged tenants to later jobs
  ansible.builtin.set_stats:
    data:
      gpufleet_tenants: "{{ __tenant_plan.unchanged }}"
  when: __tenant_plan.unchanged | length > 0

# Each task costs a process for each host, so a tenant that needs none is in no later play.
- name: Gather the tenants that differ
  ansible.builtin.add_host:
    name: "{{ item.host }}"
    groups: [__tenant_due]
    __tenant_turn: "{{ item }}"
  loop: "{{ __tenant_plan.turns }}"
  loop_control:
    label: "{{ item.host }}"
  changed_when: false
