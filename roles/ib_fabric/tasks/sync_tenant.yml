- name: Move the tenant's ports
  ansible.builtin.import_tasks: membership.yml
  vars:
    __ib_fabric_goal: Keep the tenant's ports, and no others, in its partition
    __ib_fabric_membership: present
    __ib_fabric_tenant: "{{ ib_fabric_tenant }}"
