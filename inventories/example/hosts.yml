# A site of three control-plane servers and four GPU servers, with two more kept for a private tenant.
# Copy this folder, put in your own servers, and follow group_vars/all/site.yml.
# The roles use sudo where they need root, so set no ansible_become here.

# One or three servers without GPUs. They also run the tenants' control planes.
control_plane:
  hosts:
    cpu-01: {ansible_host: 192.0.2.11}
    cpu-02: {ansible_host: 192.0.2.12}
    cpu-03: {ansible_host: 192.0.2.13}

# Each becomes a Node with its name here.
workers:
  hosts:
    gpu-01: {ansible_host: 192.0.2.21}
    gpu-02: {ansible_host: 192.0.2.22}
    gpu-03: {ansible_host: 192.0.2.23}
    gpu-04: {ansible_host: 192.0.2.24}

# In neither group above, since a server belongs to one cluster. These join a private tenant's own.
private_servers:
  hosts:
    gpu-05: {ansible_host: 192.0.2.25}
    gpu-06: {ansible_host: 192.0.2.26}

# A tenant is a host too. `ansible-doc -t role gpufleet.tenancy.tenant` lists its variables.
tenants:
  hosts:
    nlp: {tenant_trusted: true, tenant_department: research, tenant_gpus: 12, tenant_gpu_limit: 20}
    vision: {tenant_trusted: true, tenant_department: research, tenant_gpus: 0.5}
    acme: {tenant_isolation: dedicated, tenant_department: customers, tenant_nodes: [gpu-04]}
    bank: {tenant_isolation: private, tenant_nodes: [gpu-05, gpu-06]}
