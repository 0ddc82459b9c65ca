- name: Verify the GPU Operator
  hosts: localhost
  gather_facts: false
  tasks:
    - name: See that each GPU is offered twice
      gpufleet.tenancy.gpu_operator_info:
      register: gpus
      failed_when: "not gpus.healthy or gpus.nodes['gpu-01'] != {'nvidia.com/gpu': 16}"

    - name: See that the CUDA program ran
      ansible.builtin.command:
        cmd: kubectl logs --namespace gpu-operator job/cuda-validation
      register: validation
      changed_when: false
      failed_when: "'Test PASSED' not in validation.stdout"
