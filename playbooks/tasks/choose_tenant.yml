- name: Refuse a run that would reach no tenant
  ansible.builtin.assert:
    that: >-
      (ansible_limit is undefined or __tenant_chosen in ansible_play_hosts_all) if __tenant_chosen != ''
      else ansible_play_hosts_all | intersect(groups.tenants | default([])) | length > 0
    fail_msg: >-
      No tenant is selected. Put hosts in the inventory group "tenants" or add -e tenant_name=NAME,
      and check that --limit does not leave them out.
    quiet: true
  # AWX deals the hosts out to a job's slices, which are jobs of a workflow, and some may get no tenant.
  when: __tenant_chosen != '' or awx_workflow_job_id is undefined or groups.tenants | default(none) != []

# A group of its own, because a name used as a host pattern could match more than one host.
- name: Single out the tenant that was named
  ansible.builtin.add_host:
    name: "{{ __tenant_chosen }}"
    groups: [tenants, __tenant_chosen_hosts]
    __tenant_origin: "{{ 'inventory' if __tenant_chosen in groups.tenants | default([]) else 'survey' }}"
  changed_when: false
  when: __tenant_chosen != ''
