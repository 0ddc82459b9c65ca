- name: Put an app on the lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Create an app's Service
      ansible.builtin.command: kubectl {{ item }}
      loop:
        - create namespace notebooks
        - create service clusterip jupyter --tcp=80:8888 --namespace notebooks
      changed_when: true
