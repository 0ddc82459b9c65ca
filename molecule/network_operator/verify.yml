- name: Verify the Network Operator
  hosts: localhost
  gather_facts: false
  tasks:
    - name: See that a pod which asks for the device is scheduled
      ansible.builtin.command:
        cmd: kubectl {{ item }}
        stdin: "{{ pod | to_json }}"
      vars:
        pod:
          apiVersion: v1
          kind: Pod
          metadata: {name: rdma}
          spec:
            containers: [{name: main, image: perftest, resources: {limits: {rdma/ib: 1}}}]
      loop:
        - create --filename -
        - wait pod/rdma --for condition=Ready --timeout 60s
        - delete pod/rdma
      changed_when: true
