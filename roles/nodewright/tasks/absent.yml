- name: Guard the rollouts that go with the operator
  when: __nodewright_now.operator != {}
  vars:
    __nodewright_warning: >-
      Removing NodeWright deletes every resource and policy
      ({{ __nodewright_now.resources | map(attribute='name') | join(', ') or 'none at present' }}).
      Packages with uninstall.enabled are uninstalled on all their nodes at once; otherwise the hosts stay changed.
  block:
    - name: Refuse to delete what belongs to AI Cluster Runtime
      ansible.builtin.assert:
        that: __nodewright_now.resources | selectattr('owner', 'eq', 'aicr') == []
        fail_msg: "{{ __nodewright_warning }} Some are AI Cluster Runtime's; remove them with that first."
        quiet: true

    - name: Refuse a removal that is not confirmed
      ansible.builtin.assert:
        that: nodewright_confirm_delete | trim == nodewright_release_name
        fail_msg: "{{ __nodewright_warning }} Confirm with -e nodewright_confirm_delete={{ nodewright_release_name }}."
        success_msg: "{{ __nodewright_warning }}"

- name: Remove NodeWright
  gpufleet.tenancy.stack_instance:
    kubeconfig: "{{ nodewright_kubeconfig | default(omit, true) }}"
    context: "{{ nodewright_context | default(omit, true) }}"
    name: nodewright
    state: absent
  when: nodewright_confirm_delete | trim == nodewright_release_name
