# What site.yml installs on the cluster. `ansible-doc -t role gpufleet.tenancy.ROLE` lists each role's variables.

# A change of driver drains the GPU nodes, so pin it.
gpu_operator_driver_version: "595.91.07"

# For patch-nodes.yml and tenant_node_packages.
nodewright_enabled: true

# With an InfiniBand fabric, add its manager to group fabric_managers and follow docs/infiniband.md.
# To offer it to pods, set network_operator_enabled: true and follow docs/infiniband.md#rdma.
