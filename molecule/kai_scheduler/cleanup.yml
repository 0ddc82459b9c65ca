- name: Remove KAI Scheduler
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove KAI Scheduler
      ansible.builtin.include_role:
        name: gpufleet.tenancy.kai_scheduler
      vars:
        kai_scheduler_state: absent
        kai_scheduler_confirm_delete: kai-scheduler

    - name: Read what is left
      gpufleet.tenancy.kai_scheduler_info:
      register: left
      failed_when: left.healthy

    - name: Delete what a removal keeps
      ansible.builtin.command:
        cmd: >-
          kubectl delete --ignore-not-found
          crd/configs.kai.scheduler crd/schedulingshards.kai.scheduler crd/topologies.kai.scheduler
      changed_when: true

    - name: Open the default queue again
      gpufleet.tenancy.kai_queue:
        name: default-queue
        gpu: {limit: unlimited}
