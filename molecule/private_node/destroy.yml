- name: Stop the machine
  ansible.builtin.import_playbook: ../vcluster_standalone/destroy.yml

- name: Delete the cluster
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Delete its namespace
      ansible.builtin.command: kubectl delete namespace molecule-private --ignore-not-found --timeout 300s
      changed_when: true
