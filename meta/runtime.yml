requires_ansible: ">=2.19.0"
action_groups:
  kube:
    - cluster_node
    - gpu_operator_info
    - gpu_operator_setup
    - ib_membership
    - ib_membership_info
    - kai_queue
    - kai_queue_info
    - kai_scheduler_info
    - kai_scheduler_setup
    - node_package
    - node_package_info
    - node_plan_info
    - node_token
    - stack_instance
    - stack_instance_info
    - tenant
    - tenant_info
    - vcluster_platform_info
    - vcluster_platform_setup
    - vcluster_tenant
    - vcluster_tenant_info
  ufm:
    - ib_membership
    - ib_partition
    - ib_partition_info
    - ufm_security_profile_info
