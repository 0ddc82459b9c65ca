# A customer beside the lab's three teams.
tenants:
  hosts:
    acme:
      tenant_isolation: dedicated
      tenant_department: customers
      tenant_nodes: [gpu-07, gpu-08]
      tenant_gpus: 16
