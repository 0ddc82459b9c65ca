- name: Stop the machines, and their cluster with them
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Stop the machines
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, lab.machines, down]
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true
