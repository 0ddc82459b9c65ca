# Six H100 nodes and two L40S nodes with InfiniBand, in the cluster that KUBECONFIG names.
# Put your own addresses and GUIDs into group_vars/all, and export the secrets that those files name. Then run:
#
#   ansible-playbook -i inventories/mixed-fleet site.yml -e ib_fabric_restart=true    # restarts UFM once
#   ansible-playbook -i inventories/mixed-fleet onboard-tenant.yml
#   ansible-playbook -i inventories/mixed-fleet backup.yml
#   ansible-playbook -i inventories/mixed-fleet usage.yml

# Reached over SSH, to set the fabric's security profile.
fabric_managers:
  hosts:
    ufm: {ansible_host: ufm.example.com}

tenants:
  hosts:
    # It shares nodes, has a guarantee in each node pool, and trains over InfiniBand.
    nlp:
      tenant_trusted: true
      tenant_gpus: {h100: 16, l40s: 4}
      tenant_gpu_limit: {h100: 24}
      tenant_rdma: true
      tenant_admin_groups: [nlp-leads]
      tenant_viewer_groups: [nlp]
      tenant_labels: {cost_centre: research}
    # A customer gets any two H100 nodes, in an InfiniBand partition of their own. A quarantined one is replaced.
    acme:
      tenant_isolation: dedicated
      tenant_node_count: 2
      tenant_node_selector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
      tenant_rdma: true
      tenant_admin_groups: [acme-admins]
      tenant_labels: {cost_centre: sales}
