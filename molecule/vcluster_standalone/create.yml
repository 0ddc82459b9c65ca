- name: Boot one control-plane machine and one worker
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Boot
      ansible.builtin.import_tasks: tasks/boot.yml
      vars:
        machines: [control_plane=cpu-1, workers=gpu-1]
