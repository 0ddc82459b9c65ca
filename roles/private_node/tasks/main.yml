- name: Survey the machine
  gpufleet.tenancy.machine_info:
  become: true
  register: __private_node_machine

- name: Check the machine against the cluster
  gpufleet.tenancy.node_plan_info:
    kubeconfig: "{{ private_node_kubeconfig or undef('Set private_node_kubeconfig to the kubeconfig of the cluster.') }}"
    context: "{{ private_node_context }}"
    cluster: "{{ private_node_cluster }}"
    name: "{{ inventory_hostname }}"
    survey: "{{ __private_node_machine.survey }}"
    state: "{{ private_node_state }}"
    confirm_delete: "{{ private_node_confirm_delete }}"
    force: "{{ private_node_force }}"
    labels: "{{ private_node_labels }}"
    taints: "{{ private_node_taints }}"
    min_disk_gib: "{{ private_node_min_disk_gib }}"
  delegate_to: localhost
  become: false
  register: __private_node_plan

- name: Drain and delete the Node
  gpufleet.tenancy.cluster_node:
    kubeconfig: "{{ private_node_kubeconfig }}"
    context: "{{ private_node_context }}"
    name: "{{ inventory_hostname }}"
    state: absent
    force: "{{ private_node_force }}"
    timeout: "{{ private_node_timeout }}"
  delegate_to: localhost
  become: false
  when: private_node_state == 'absent' and __private_node_plan.reachable

- name: Join or reset the machine
  ansible.builtin.import_tasks: machine.yml
  when: private_node_state == 'present' or __private_node_plan.step == 'reset'

- name: Mark the Node and wait for it
  gpufleet.tenancy.cluster_node:
    kubeconfig: "{{ private_node_kubeconfig }}"
    context: "{{ private_node_context }}"
    name: "{{ inventory_hostname }}"
    labels: "{{ private_node_labels }}"
    taints: "{{ private_node_taints }}"
    wait_ready: "{{ private_node_wait_ready }}"
    timeout: "{{ private_node_timeout }}"
  delegate_to: localhost
  become: false
  when: private_node_state == 'present' and __private_node_plan.reachable
