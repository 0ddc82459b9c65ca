tenants:
  hosts:
    nlp:
      tenant_department: research
      tenant_trusted: true
      tenant_gpus: 16
      tenant_gpu_limit: 24
      tenant_stacks:
        - name: tools
          src: ../../examples/stacks/tools
          parameters: {greeting: Welcome to the NLP cluster}
    vision: {tenant_department: research, tenant_trusted: true, tenant_gpus: 15.5}
    recommender: {tenant_department: product, tenant_trusted: true, tenant_gpus: 0.5, tenant_gpu_limit: 8}
