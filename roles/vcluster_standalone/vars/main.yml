__vcluster_standalone_is_control_plane: "{{ inventory_hostname in vcluster_standalone_control_planes }}"
__vcluster_standalone_in_play: "{{ vcluster_standalone_control_planes | select('in', ansible_play_hosts_all) | list }}"
__vcluster_standalone_resets_all: >-
  {{ __vcluster_standalone_in_play | length > 0 and vcluster_standalone_confirm_delete | trim == vcluster_standalone_name | trim }}
# Resolved here, because modules run in the playbook's folder.
__vcluster_standalone_kubeconfig: "{{ vcluster_standalone_kubeconfig | expanduser | realpath }}"
__vcluster_standalone_marks: >-
  {{ vcluster_standalone_node_labels | gpufleet.tenancy.node_marks(taints=vcluster_standalone_node_taints,
  runs_control_planes=vcluster_standalone_runs_tenant_control_planes,
  reserved=vcluster_standalone_reserve_for_control_planes) }}
# In check mode there may be no cluster to ask.
__vcluster_standalone_can_ask: "{{ not ansible_check_mode or __vcluster_standalone_kubeconfig is file }}"
