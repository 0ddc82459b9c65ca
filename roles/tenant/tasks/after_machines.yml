- name: Refuse to go on while a machine is not done
  ansible.builtin.assert:
    that: hostvars[item.name].__tenant_machine_done | default({}) == item
    fail_msg: >-
      Tenant {{ item.tenant }}: machine {{ item.name }} failed, could not be reached or is outside --limit.
      Mend that and run again. If it is leaving and gone for good, name it in tenant_abandon_nodes.
    quiet: true
  loop: "{{ __tenant_result.machines }}"
  loop_control:
    label: "{{ item.name }}"

- name: Install the operators inside the tenant's cluster
  when: __tenant_result.tenant.state == 'present'
  vars:
    ansible_connection: local
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  block:
    - name: Install the GPU Operator
      ansible.builtin.include_role:
        name: gpufleet.tenancy.gpu_operator
      vars:
        gpu_operator_kubeconfig: "{{ __tenant_result.tenant.kubeconfig_path }}"
        gpu_operator_context: "{{ __tenant_name }}"
        # Auto Nodes may come only when a pod asks for one.
        gpu_operator_min_gpu_nodes: "{{ 1 if __tenant_result.tenant.nodes else 0 }}"

    - name: Install KAI Scheduler
      ansible.builtin.include_role:
        name: gpufleet.tenancy.kai_scheduler
      vars:
        kai_scheduler_kubeconfig: "{{ __tenant_result.tenant.kubeconfig_path }}"
        kai_scheduler_context: "{{ __tenant_name }}"
        kai_scheduler_selects_nodes: false
      when: __tenant_result.tenant.runai is none

    - name: Install the Network Operator
      ansible.builtin.include_role:
        name: gpufleet.tenancy.network_operator
      vars:
        network_operator_kubeconfig: "{{ __tenant_result.tenant.kubeconfig_path }}"
        network_operator_context: "{{ __tenant_name }}"
        network_operator_min_nodes: "{{ 1 if __tenant_result.tenant.nodes else 0 }}"
      when: __tenant_result.tenant.rdma

    - name: Install NodeWright
      ansible.builtin.include_role:
        name: gpufleet.tenancy.nodewright
      vars:
        nodewright_kubeconfig: "{{ __tenant_result.tenant.kubeconfig_path }}"
        nodewright_context: "{{ __tenant_name }}"
        nodewright_wait: "{{ __tenant_result.tenant.nodes | length > 0 }}"
      when: __tenant_result.tenant.node_packages | length > 0

- name: Go on with the tenant
  ansible.builtin.import_tasks: advance.yml
  vars:
    __tenant_state: "{{ __tenant_result.tenant.state }}"
    __tenant_resume: "{{ __tenant_result.resume }}"

- name: Report the tenant
  ansible.builtin.import_tasks: report.yml
