- name: Join the machine
  hosts: machines
  gather_facts: false
  roles:
    - role: gpufleet.tenancy.private_node
      private_node_kubeconfig: "{{ lookup('ansible.builtin.env', 'LAB_DIR') }}/machines/private.yaml"
