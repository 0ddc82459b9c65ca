requires_ansible: ">=2.19.0"
action_groups:
  kube:
    - cluster_node
    - gpu_operator_info
    - host_cluster_info
    - ib_membership
    - ib_membership_info
    - kai_queue
    - kai_queue_info
    - kai_scheduler_info
    - node_accept
    - node_hold
    - node_move
    - node_package
    - node_package_info
    - node_plan_info
    - node_release
    - node_token
    - runai_cluster
    - site_install
    - stack_instance
    - stack_instance_info
    - tenant
    - tenant_audit
    - tenant_backup
    - tenant_info
    - tenant_plan
    - tenant_rotation
    - tenant_upgrade
    - tenant_usage
    - vcluster_platform_info
    - vcluster_tenant
    - vcluster_tenant_info
  runai:
    - runai_access_rule
    - runai_access_rule_info
    - runai_cluster
    - runai_cluster_info
    - runai_department
    - runai_department_info
    - runai_project
    - runai_project_info
  ufm:
    - ib_membership
    - ib_partition
    - ib_partition_info
    - ufm_security_profile_info
