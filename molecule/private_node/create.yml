- name: Boot a machine and create a private tenant's cluster
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Boot
      ansible.builtin.import_tasks: ../vcluster_standalone/tasks/boot.yml
      vars:
        machines: [gpu-1]

    - name: Give the namespace a licence
      ansible.builtin.command: kubectl {{ item }}
      loop:
        - create namespace molecule-private
        - create secret generic vcluster-platform-api-key --namespace molecule-private
      changed_when: true

    - name: Create the cluster
      gpufleet.tenancy.vcluster_tenant:
        name: private
        namespace: molecule-private
        isolation: private
        chart: "{{ tenant_chart }}"

    - name: Read its kubeconfig
      ansible.builtin.command: kubectl get secret private-kubeconfig --namespace molecule-private --output jsonpath={.data.config}
      changed_when: false
      no_log: true
      register: published

    - name: Save its kubeconfig
      ansible.builtin.copy:
        content: "{{ published.stdout | b64decode }}"
        dest: "{{ lookup('ansible.builtin.env', 'LAB_DIR') }}/machines/private.yaml"
        mode: "0600"
      no_log: true
