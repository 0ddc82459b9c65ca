- name: Verify KAI Scheduler
  hosts: localhost
  gather_facts: false
  tasks:
    - name: See that KAI is healthy
      gpufleet.tenancy.kai_scheduler_info:
      register: kai
      failed_when: not kai.healthy

    - name: See that the default queue is closed
      gpufleet.tenancy.kai_queue_info:
        name: default-queue
      register: default_queue
      failed_when: default_queue.queues[0].gpu.limit != 0

    - name: See that the Topology and the pool's scheduler exist
      ansible.builtin.command:
        cmd: kubectl get --namespace kai-scheduler topology/racks deployment/kai-scheduler-inference
      changed_when: false
