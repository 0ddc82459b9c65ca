# Two teams that share six or more GPUs of the cluster that KUBECONFIG names. docs/getting-started.md has the commands.
# A tenant is a host. `ansible-doc -t role gpufleet.tenancy.tenant` lists what you can say about one.
tenants:
  hosts:
    # It is guaranteed 4 GPUs, and may borrow idle ones up to 8 in all.
    nlp: {tenant_trusted: true, tenant_gpus: 4, tenant_gpu_limit: 8}
    # It has no cap on borrowing.
    vision: {tenant_trusted: true, tenant_gpus: 2}
