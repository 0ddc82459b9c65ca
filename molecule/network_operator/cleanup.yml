- name: Remove the Network Operator
  ansible.builtin.import_playbook: ../../playbooks/steps/network_operator.yml
  vars:
    network_operator_state: absent
    network_operator_confirm_delete: network-operator

- name: Clean up
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Delete what a removal keeps
      ansible.builtin.command:
        cmd: kubectl delete --ignore-not-found crd/nicclusterpolicies.mellanox.com namespace/network-operator
      changed_when: true
