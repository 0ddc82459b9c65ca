- name: Take the fabric's steps
  ansible.builtin.import_tasks: fabric_steps.yml
  vars:
    __tenant_pending: "{{ __tenant_result.pending }}"

- name: Go on with the tenant
  ansible.builtin.include_tasks: "{{ __tenant_caller | default('advance.yml') }}"
  vars:
    __tenant_resume: "{{ __tenant_result.resume | combine({'partitions': __ib_fabric_partitions | default({})}) }}"
  when: not ansible_check_mode or 'partitions' in __tenant_result.pending
