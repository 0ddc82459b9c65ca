# The smallest site that is built from servers. It needs no licence and no vault.
# Put in your servers' addresses, and the checksums in group_vars/all/site.yml. Then run:
#
#   ansible-playbook -i inventories/bare-metal site.yml     # with --ask-become-pass if sudo wants a password
#   ansible-playbook -i inventories/bare-metal onboard-tenant.yml

# A server without GPUs. It also runs the tenants' control planes.
control_plane:
  hosts:
    cpu-01: {ansible_host: 192.0.2.11}

# Each becomes a Node with its name here.
workers:
  hosts:
    gpu-01: {ansible_host: 192.0.2.21}
    gpu-02: {ansible_host: 192.0.2.22}

tenants:
  hosts:
    nlp: {tenant_trusted: true, tenant_gpus: 4, tenant_gpu_limit: 8}
    acme: {tenant_isolation: dedicated, tenant_nodes: [gpu-02]}
