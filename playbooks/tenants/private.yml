# Hosts are given by name, since a pattern would warn whenever there is no private tenant.
- name: Join and reset private machines
  hosts: "{{ groups['__tenant_machines'] | default(['!all']) }}"
  gather_facts: false
  tasks:
    - name: Join or reset the machine
      ansible.builtin.include_role:
        name: gpufleet.tenancy.private_node
      vars:
        private_node_cluster: "{{ __tenant_machine.tenant }}"
        private_node_kubeconfig: "{{ __tenant_machine.kubeconfig }}"
        private_node_state: "{{ __tenant_machine.state }}"
        private_node_force: "{{ __tenant_machine.force }}"
        private_node_confirm_delete: "{{ __tenant_machine.name }}"

    - name: Note that the machine is done
      ansible.builtin.set_fact:
        __tenant_machine_done: "{{ __tenant_machine }}"

- name: Finish the private tenants
  hosts: "{{ groups['__tenant_waiting'] | default(['!all']) }}"
  gather_facts: false
  tasks:
    - name: Finish the tenant
      ansible.builtin.include_role:
        name: gpufleet.tenancy.tenant
        tasks_from: after_machines
