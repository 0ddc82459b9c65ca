- name: Run a pod through vCluster's syncer, the admission policy and KAI
  hosts: tenants
  connection: local
  gather_facts: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  environment:
    KUBECONFIG: "{{ tenant_kubeconfig_dir }}/{{ inventory_hostname }}.yaml"
  tasks:
    - name: Wait until the tenant's cluster takes pods
      ansible.builtin.command:
        cmd: kubectl get serviceaccount default
      register: account
      until: account is succeeded
      retries: 30
      delay: 2
      changed_when: false

    - name: Create a pod in the tenant's queue
      ansible.builtin.command:
        cmd: kubectl apply --filename -
        stdin: "{{ pod | to_json }}"
      changed_when: true
      vars:
        pod:
          apiVersion: v1
          kind: Pod
          metadata:
            name: trial
            labels: {kai.scheduler/queue: "{{ inventory_hostname }}"}
          spec:
            schedulerName: kai-scheduler
            containers:
              - {name: main, image: "{{ trial_image }}", resources: {requests: {cpu: 10m, memory: 16Mi}}}

    - name: See it run
      block:
        - name: Wait until it is ready
          ansible.builtin.command:
            cmd: kubectl wait pod/trial --for=condition=Ready --timeout=5m
          changed_when: false
      rescue:
        - name: Fail with its events, before the cleanup removes them
          ansible.builtin.command:
            cmd: kubectl describe pod/trial
          changed_when: false
          failed_when: true

- name: Audit the tenant
  ansible.builtin.import_playbook: gpufleet.tenancy.audit
