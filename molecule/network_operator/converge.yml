- name: Install the Network Operator
  ansible.builtin.import_playbook: ../../playbooks/steps/network_operator.yml
  vars:
    network_operator_enabled: true
    network_operator_min_nodes: 8
