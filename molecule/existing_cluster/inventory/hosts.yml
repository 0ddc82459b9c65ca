tenants:
  hosts:
    molecule-trial:
      tenant_trusted: true
      # No guarantee, so that it takes nothing from others and fits a cluster without GPUs.
      tenant_gpus: 0
      tenant_gpu_limit: 1
      tenant_department: molecule-trials
all:
  vars:
    # Never the cluster that the shell happens to point at, also in the cleanup that follows a failure.
    tenant_host_kubeconfig: >-
      {{ lookup('ansible.builtin.env', 'EXISTING_CLUSTER_KUBECONFIG') | trim | expanduser
      or undef('Set EXISTING_CLUSTER_KUBECONFIG to the full path of the kubeconfig of the cluster to test.') }}
    tenant_kubeconfig_dir: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/kubeconfigs"
    trial_image: registry.k8s.io/pause:3.10
