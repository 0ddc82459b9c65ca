- name: Run a pod on the Node, then remove the Node
  hosts: machines
  gather_facts: false
  vars:
    private_node_kubeconfig: "{{ lookup('ansible.builtin.env', 'LAB_DIR') }}/machines/private.yaml"
  tasks:
    - name: A pod gets Ready
      ansible.builtin.command: kubectl --kubeconfig {{ private_node_kubeconfig | quote }} {{ item }}
      loop:
        - run train --image train
        - wait pod/train --for condition=Ready --timeout 120s
        - logs train
      delegate_to: localhost
      changed_when: true

    - name: Remove the Node
      ansible.builtin.include_role:
        name: gpufleet.tenancy.private_node
      vars:
        private_node_state: absent
        private_node_confirm_delete: gpu-1

    - name: The Node and the pod are gone
      ansible.builtin.command: kubectl --kubeconfig {{ private_node_kubeconfig | quote }} get nodes,pods --output name
      delegate_to: localhost
      changed_when: false
      register: left
      failed_when: left.rc != 0 or left.stdout != ''

    - name: The machine is reset
      gpufleet.tenancy.machine_info:
      become: true
      register: machine
      failed_when: machine.survey.is_joined or machine.survey.record != {}
