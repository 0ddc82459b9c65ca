- name: Return released nodes' ports to the pool
  ansible.builtin.import_tasks: membership.yml
  vars:
    __ib_fabric_goal: Make the partitions follow the ledger
    __ib_fabric_membership: present
    __ib_fabric_tenant: {}
