- name: Copy local files
  vars:
    __vcluster_standalone_local: "{{ __vcluster_standalone_plan.node.artifacts | selectattr('src') | list }}"
  when: __vcluster_standalone_local | length > 0
  become: true
  block:
    - name: Make room for the local files
      ansible.builtin.file:
        path: "{{ __vcluster_standalone_local[0].path | dirname }}"
        state: directory
        mode: "0700"

    - name: Copy the local files, to be verified there
      ansible.builtin.copy:
        src: "{{ item.src | expanduser | realpath }}"
        dest: "{{ item.path }}.part"
        mode: "0600"
      diff: false
      loop: "{{ __vcluster_standalone_local }}"
      loop_control:
        label: "{{ item.name }}"

- name: Verify the files and prepare the machine
  gpufleet.tenancy.standalone_host:
    state: prepared
    node: "{{ __vcluster_standalone_plan.node }}"
    download_ca_cert_content: >-
      {{ lookup('ansible.builtin.file', vcluster_standalone_download_ca_cert | expanduser | realpath)
      if vcluster_standalone_download_ca_cert else '' }}
    timeout: "{{ vcluster_standalone_timeout }}"
  become: true

- name: Take the control-plane nodes one at a time
  ansible.builtin.include_tasks: turn.yml
  loop: "{{ __vcluster_standalone_plan.order }}"
  loop_control:
    loop_var: __vcluster_standalone_turn

- name: Enforce network policy with Calico
  gpufleet.tenancy.stack_instance:
    kubeconfig: "{{ __vcluster_standalone_kubeconfig }}"
    name: calico
    src: ["{{ role_path }}/files/calico.yaml"]
    overrides:
      - task: calico
        chart: "{{ {'version': vcluster_standalone_cni_version} | combine(vcluster_standalone_cni_chart) }}"
        values: "{{ __vcluster_standalone_plan.cni_values }}"
        refresh_crds: true
    # Each Node is awaited by itself, so that one worker that is down does not stop the site.
    health_checks:
      - {task: calico, api_version: apps/v1, kind: DaemonSet, namespace: calico-system, name: calico-node, condition: "status.numberReady > `0`"}
    timeout: "{{ vcluster_standalone_timeout }}"
  delegate_to: localhost
  become: false
  when:
    - inventory_hostname == __vcluster_standalone_plan.order[0]
    - vcluster_standalone_cni == 'calico' and __vcluster_standalone_can_ask

- name: Mark the control-plane Node and wait for it
  gpufleet.tenancy.cluster_node:
    kubeconfig: "{{ __vcluster_standalone_kubeconfig }}"
    name: "{{ __vcluster_standalone_surveyed.survey.node_name }}"
    labels: "{{ __vcluster_standalone_marks.labels }}"
    taints: "{{ __vcluster_standalone_marks.taints }}"
    wait_ready: "{{ vcluster_standalone_cni != 'none' }}"
    timeout: "{{ vcluster_standalone_timeout }}"
  delegate_to: localhost
  become: false
  when: __vcluster_standalone_can_ask
