- name: Keep the keys while a tenant needs them
  when: ib_fabric_state == 'present' and __ib_fabric_weakens
  block:
    - name: Read who is on the fabric
      ansible.builtin.import_tasks: owners.yml

    - name: Refuse to weaken the fabric under an untrusted tenant
      ansible.builtin.fail:
        msg: >-
          Tenant {{ __ib_fabric_owners.needing_keys | join(', ') }} is not trusted and has private machines or RDMA, so
          without the keys could join any partition; set ib_fabric_profile: secured_bare_metal_cloud, or offboard it first.
      when: __ib_fabric_owners.needing_keys | length > 0

# Partitions come first, so that the pool keeps RDMA when the default partition closes.
- name: Set the partitions
  ansible.builtin.import_tasks: membership.yml
  vars:
    __ib_fabric_goal: Make the partitions follow the ledger
    __ib_fabric_membership: "{{ ib_fabric_state }}"
    __ib_fabric_tenant: {}
  when: __ib_fabric_isolates or ib_fabric_state == 'absent'

- name: Harden and verify the fabric
  when: ib_fabric_state == 'present'
  block:
    - name: Apply the profile
      ansible.builtin.include_tasks: profile.yml
      when: ib_fabric_manager_host | length > 0

    - name: Verify the fabric
      ansible.builtin.include_tasks: audit.yml
      when: not ansible_check_mode

    - name: Refuse a fabric that falls short of its profile
      ansible.builtin.assert:
        that: ib_fabric_audit.failures | length == 0
        fail_msg: "{{ ib_fabric_audit.failures }}"
        quiet: true
      when: not ansible_check_mode and not __ib_fabric_restart_due

    - name: Say that a restart is due
      gpufleet.tenancy.show:
        lines:
          - Profile {{ ib_fabric_profile }} is not in force until the manager restarts. To allow that, set ib_fabric_restart.
      when: __ib_fabric_restart_due
