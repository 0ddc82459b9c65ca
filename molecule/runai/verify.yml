- name: Verify Run:ai
  hosts: localhost
  gather_facts: false
  vars:
    clinic: --kubeconfig={{ tenant_kubeconfig_dir }}/clinic.yaml
  module_defaults:
    gpufleet.tenancy.runai_cluster_info:
      runai_url: https://{{ runai_domain }}
      runai_address: "{{ runai_address }}"
      runai_username: admin@run.ai
      runai_password: "{{ runai_password }}"
      runai_ca_cert: "{{ secrets.results[0].stdout | b64decode }}"
  tasks:
    - name: Read the central authority, the dedicated one, its password and the tenants' credentials
      ansible.builtin.command:
        cmd: kubectl get secret {{ item.0 }} --output=jsonpath={.data.{{ item.1 }}}
      loop:
        - [-n runai-backend runai-ca-cert, '*']
        - ["{{ clinic }} -n runai-backend runai-ca-cert", '*']
        - ["{{ clinic }} -n runai-backend runai-control-plane-admin", password]
        - ["{{ clinic }} -n runai runai-connection", bootstrapToken]
        - ["--kubeconfig={{ tenant_kubeconfig_dir }}/acme.yaml -n runai runai-connection", clientSecret]
      register: secrets
      changed_when: false
      no_log: true

    - name: List the central control plane's clusters
      gpufleet.tenancy.runai_cluster_info:
      register: central

    - name: List the dedicated control plane's clusters
      gpufleet.tenancy.runai_cluster_info:
        runai_url: https://clinic.example.test
        runai_password: "{{ secrets.results[2].stdout | b64decode }}"
        runai_ca_cert: "{{ secrets.results[1].stdout | b64decode }}"
      register: dedicated

    - name: List the namespaces of a private tenant
      ansible.builtin.command:
        cmd: kubectl {{ clinic }} get namespaces --output=name
      register: namespaces
      changed_when: false

    - name: Check that each is connected where it belongs, without KAI
      ansible.builtin.assert:
        that:
          - central.clusters | map(attribute='name') == ['acme', 'bank']
          - dedicated.clusters | map(attribute='name') == ['clinic']
          - (central.clusters + dedicated.clusters) | map(attribute='state') | unique == ['Connected']
          - secrets.results[2].stdout | b64decode != runai_password
          - "'namespace/gpu-operator' in namespaces.stdout_lines"
          - "'namespace/kai-scheduler' not in namespaces.stdout_lines"

    - name: Read when the private tenants' GPU Operators became ready, and when Run:ai's first part came
      ansible.builtin.command:
        argv:
          - kubectl
          - --kubeconfig={{ tenant_kubeconfig_dir }}/{{ item }}.yaml
          - get
          - clusterpolicy/cluster-policy
          - namespace/ingress-nginx
          - --output=json
      loop: [bank, clinic]
      register: times
      changed_when: false

    - name: Check that the GPU Operator came first
      ansible.builtin.assert:
        that: ready.lastTransitionTime <= found[1].metadata.creationTimestamp and ready.status == 'True'
        quiet: true
      vars:
        found: "{{ (item.stdout | from_json)['items'] }}"
        ready: "{{ found[0].status.conditions | selectattr('type', '==', 'Ready') | first }}"
      loop: "{{ times.results }}"
      loop_control:
        label: "{{ item.item }}"

    - name: Run for the dedicated tenant again, and offboard a central one, as verbosely as can be
      ansible.builtin.command:
        cmd: ansible-playbook -vvv --diff --inventory={{ playbook_dir }}/inventory {{ item }}
      loop:
        - gpufleet.tenancy.onboard_tenant -e tenant_name=clinic
        - gpufleet.tenancy.offboard_tenant -e tenant_name=acme -e tenant_confirm_delete=acme
      register: verbose
      changed_when: true

    - name: List the central control plane's clusters again
      gpufleet.tenancy.runai_cluster_info:
      register: left

    - name: Check that exactly its registration went, and that no secret showed
      ansible.builtin.assert:
        that:
          - left.clusters | map(attribute='uuid') == [central.clusters[1].uuid]
          - left.clusters[0].state == 'Connected'
          - hidden | select('in', verbose.results | map(attribute='stdout') | join) == []
      vars:
        hidden: >-
          {{ [runai_password, runai_registry_token]
             + secrets.results[2:] | map(attribute='stdout') | map('b64decode') }}
