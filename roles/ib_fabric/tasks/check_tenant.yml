- name: Check the tenant's ports
  ansible.builtin.import_tasks: membership.yml
  vars:
    __ib_fabric_goal: Refuse ports that could not be isolated
    __ib_fabric_membership: possible
    __ib_fabric_tenant: "{{ ib_fabric_tenant }}"
