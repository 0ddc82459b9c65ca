- name: Verify each tenant
  hosts: tenants
  connection: local
  gather_facts: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  tasks:
    - name: Read its queue
      gpufleet.tenancy.kai_queue_info:
        name: "{{ inventory_hostname }}"
      register: kai

    - name: List the nodes that it sees, with the kubeconfig that it was given
      ansible.builtin.command:
        argv:
          - kubectl
          - --kubeconfig={{ tenant_kubeconfig_dir }}/{{ inventory_hostname }}.yaml
          - get
          - nodes
          - --output=jsonpath={.items[*].metadata.name}
      register: nodes
      until: nodes.stdout != ''
      changed_when: false

    - name: Check its guarantee and its nodes
      ansible.builtin.assert:
        that:
          - kai.queues[0].gpu.quota == tenant_gpus
          - kai.queues[0].parent == tenant_department
          - nodes.stdout.split() == tenant_nodes if tenant_nodes is defined else 'gpu-01' in nodes.stdout
