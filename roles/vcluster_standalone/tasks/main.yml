# Ansible's own check of the arguments lets text pass for either, and does not convert it.
- name: Refuse text in place of a list or a mapping
  ansible.builtin.assert:
    that:
      - vcluster_standalone_control_planes is not string
      - vcluster_standalone_node_labels is mapping
    fail_msg: >-
      Write vcluster_standalone_control_planes as a list, such as ["cpu-01"],
      and vcluster_standalone_node_labels as a mapping, such as {"rack": "r1"}.
    quiet: true

# The nodes' turns hold only if all control-plane nodes move in step.
- name: Refuse a play that splits the site
  ansible.builtin.assert:
    that:
      - __vcluster_standalone_in_play in ([], vcluster_standalone_control_planes)
      - __vcluster_standalone_in_play | difference(ansible_play_batch) | length == 0
    fail_msg: >-
      Run on all of {{ vcluster_standalone_control_planes | join(', ') }} together, or on workers only.
      Check --limit, and use no serial.
    quiet: true

- name: Bring up the control plane, or check its reset
  when: __vcluster_standalone_is_control_plane
  any_errors_fatal: true
  block:
    - name: Plan
      ansible.builtin.import_tasks: plan.yml

    - name: Install
      ansible.builtin.include_tasks: install.yml
      when: vcluster_standalone_state == 'present'

- name: Join or remove the workers
  ansible.builtin.include_role:
    name: gpufleet.tenancy.private_node
  vars:
    private_node_kubeconfig: "{{ __vcluster_standalone_kubeconfig }}"
    private_node_context: ""
    private_node_cluster: "{{ vcluster_standalone_name }}"
    private_node_state: "{{ vcluster_standalone_state }}"
    private_node_confirm_delete: "{{ inventory_hostname if __vcluster_standalone_resets_all else vcluster_standalone_confirm_delete }}"
    # A reset of the whole cluster leaves pods nowhere to go.
    private_node_force: "{{ __vcluster_standalone_resets_all }}"
    private_node_labels: "{{ __vcluster_standalone_marks.labels }}"
    private_node_taints: "{{ __vcluster_standalone_marks.taints }}"
    private_node_join_flags: "{{ vcluster_standalone_join_flags }}"
    private_node_wait_ready: "{{ vcluster_standalone_cni != 'none' }}"
    private_node_min_disk_gib: "{{ vcluster_standalone_min_disk_gib }}"
    private_node_timeout: "{{ vcluster_standalone_timeout }}"
  when: not __vcluster_standalone_is_control_plane

- name: Reset the control plane
  ansible.builtin.include_tasks: reset.yml
  when: __vcluster_standalone_is_control_plane and vcluster_standalone_state == 'absent'
