requires_ansible: ">=2.19.0"
action_groups:
  kube:
    - kai_queue
    - kai_queue_info
    - stack_instance
    - stack_instance_info
    - tenant
    - tenant_info
    - vcluster_tenant
    - vcluster_tenant_info
