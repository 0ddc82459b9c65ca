- name: Remove the GPU Operator
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove the GPU Operator
      ansible.builtin.include_role:
        name: gpufleet.tenancy.gpu_operator
      vars:
        gpu_operator_state: absent
        gpu_operator_confirm_delete: gpu-operator

    - name: Read what is left
      gpufleet.tenancy.gpu_operator_info:
      register: left
      failed_when: left.healthy

    - name: Delete what a removal keeps
      ansible.builtin.command:
        cmd: >-
          kubectl delete --ignore-not-found
          crd/clusterpolicies.nvidia.com namespace/gpu-operator
      changed_when: true
