- name: Verify the site through its kubeconfig
  hosts: control_plane
  gather_facts: false
  tasks:
    - name: Read the Nodes and the DaemonSets
      ansible.builtin.command: kubectl get nodes,daemonsets --all-namespaces --output json
      environment:
        KUBECONFIG: "{{ lookup('ansible.builtin.env', 'LAB_DIR') }}/machines/host.yaml"
      delegate_to: localhost
      changed_when: false
      register: listing

    - name: Both Nodes are Ready under Calico, and only the CPU node takes control planes
      vars:
        found: "{{ (listing.stdout | from_json)['items'] }}"
        nodes: "{{ found | selectattr('kind', '==', 'Node') }}"
        calico: "{{ found | selectattr('kind', '==', 'DaemonSet') | first }}"
      ansible.builtin.assert:
        that:
          - nodes | map(attribute='metadata.name') == ['cpu-1', 'gpu-1']
          - nodes | map(attribute='status.conditions.0.status') == ['True', 'True']
          - nodes[0].metadata.labels['gpufleet.io/control-planes'] == 'true'
          - "'gpufleet.io/control-planes' not in nodes[1].metadata.labels"
          - calico.metadata.labels['k8s-app'] == 'calico-node'
          - calico.status.numberReady == 2

- name: Verify the memlock limit
  hosts: control_plane:workers
  gather_facts: false
  tasks:
    - name: The running containerd has left the machines' stock limit of 64 KiB for the highest that they allow # noqa: command-instead-of-module
      ansible.builtin.shell: |
        systemctl show containerd --value --property LimitMEMLOCK
        prlimit --pid "$(systemctl show containerd --value --property MainPID)" --memlock --output SOFT --noheadings --raw
      become: true
      changed_when: false
      register: limits
      failed_when: limits.rc != 0 or limits.stdout_lines[0] != 'infinity' or limits.stdout_lines[1] == '65536'

- name: Remove the worker alone
  hosts: workers
  gather_facts: false
  vars:
    vcluster_standalone_kubeconfig: "{{ lookup('ansible.builtin.env', 'LAB_DIR') }}/machines/host.yaml"
  roles:
    - role: gpufleet.tenancy.vcluster_standalone
      vcluster_standalone_state: absent
      vcluster_standalone_confirm_delete: gpu-1
  tasks:
    - name: Only the control-plane Node is left
      ansible.builtin.command: kubectl --kubeconfig {{ vcluster_standalone_kubeconfig | quote }} get nodes --output name
      delegate_to: localhost
      changed_when: false
      register: left
      failed_when: left.stdout != 'node/cpu-1'
