argument_specs:
  main:
    short_description: Install NVIDIA's GPU Operator
    description: Installs the operator, and succeeds only once nodes offer GPUs.
    options:
      gpu_operator_kubeconfig:
        description: The cluster's kubeconfig, as a path or its content. By default the environment's.
        type: raw
      gpu_operator_context:
        description: The kubeconfig's context.
        type: str
      gpu_operator_state:
        description:
          - Whether the GPU Operator should be installed.
          - A removal also deletes RuntimeClass C(nvidia). Nodes keep the operator's labels and their MIG layouts.
        type: str
        choices: [present, absent]
        default: present
      gpu_operator_confirm_delete:
        description: Must be V(gpu-operator) for a removal.
        type: str
      gpu_operator_adopt:
        description: >-
          Whether to take over a Helm release gpu-operator/gpu-operator that someone else installed. Its values are
          replaced.
        type: bool
        default: false
      gpu_operator_version:
        description: The chart's exact version.
        type: str
        default: v26.7.0
      gpu_operator_chart:
        description: >-
          Another source for the chart than https://helm.ngc.nvidia.com/nvidia. The keys are C(repo_url), C(name),
          C(path), C(username), C(password), C(ca_cert) and C(validate_certs).
        type: dict
        default: {}
      gpu_operator_image_registry:
        description: A mirror that takes the place of nvcr.io and registry.k8s.io in the images' names.
        type: str
        default: ""
      gpu_operator_image_pull_secrets:
        description: Secrets in namespace gpu-operator for pulling the images.
        type: list
        elements: str
        default: []
      gpu_operator_tolerations:
        description:
          - Tolerations for all its pods. Its DaemonSets always tolerate C(nvidia.com/gpu) and this collection's taints.
          - A new toleration restarts the drivers. An installation by 1.0.0 therefore gains C(gpufleet.io/held) only
            with the next change to the driver's pods, or when you add it here.
        type: list
        elements: dict
        default: []
      gpu_operator_values:
        description:
          - Helm values, merged over those that the other variables give. A list replaces the role's.
          - A change under C(driver), C(daemonsets), C(hostPaths), C(gds) or C(gdrcopy) restarts the drivers, and so
            does undoing a manual edit of those in the ClusterPolicy.
          - Switching C(usePrecompiled) or C(nvidiaDriverCRD) is refused while GPU pods run. Values that make NVIDIA's
            runtime the default one are always refused.
        type: dict
        default: {}
      gpu_operator_timeout:
        description: The seconds that Helm may take, and then the wait for health.
        type: int
        default: 1800
      gpu_operator_driver:
        description: Whether the operator installs the driver, or the hosts have one.
        type: str
        choices: [managed, preinstalled]
        default: managed
      gpu_operator_driver_version:
        description: The managed driver's version. A change cordons each GPU node in turn, and needs it free of GPU pods.
        type: str
        default: "595.91.07"
      gpu_operator_driver_kernel_modules:
        description: The kind of kernel module.
        type: str
        choices: [auto, open, proprietary]
        default: auto
      gpu_operator_driver_auto_upgrade:
        description: >-
          Whether the operator rolls a driver change out. If not, you drain each node and delete its driver pod.
        type: bool
        default: true
      gpu_operator_driver_parallel_upgrades:
        description:
          - How many nodes change their driver at once; 0 sets no limit.
          - While a quarter of the GPU nodes are cordoned or not ready, the operator upgrades only cordoned ones. To
            change that share, set C(driver.upgradePolicy.maxUnavailable) in O(gpu_operator_values).
        type: int
        default: 1
      gpu_operator_confirm_evict:
        description:
          - Whether this run may evict GPU pods to restart the drivers under them. Without it, such a change is refused.
          - Pods with a GPU fraction count, and so do DRA claims that may hold a GPU. The consent is not stored.
          - It also lets the run retry a node that is C(upgrade-failed) and still has its old driver.
        type: bool
        default: false
      gpu_operator_toolkit:
        description: Whether the operator installs the container toolkit, or the hosts have it.
        type: str
        choices: [managed, preinstalled]
        default: managed
      gpu_operator_toolkit_preset:
        description:
          - Where the toolkit finds containerd. V(containerd) stands for its usual paths.
          - The paths for k3s, RKE2 and k0s come from users' reports. On k0s the toolkit has broken containerd's
            configuration, so try one node first, and set C(RUNTIME_CONFIG_SOURCE) and C(RUNTIME_DROP_IN_CONFIG) in
            O(gpu_operator_toolkit_env).
        type: str
        choices: [containerd, k3s, rke2, k0s, microk8s]
        default: containerd
      gpu_operator_toolkit_env:
        description: >-
          The toolkit's environment, over the preset's, such as C(CONTAINERD_SOCKET), C(RUNTIME_CONFIG_SOURCE) or
          C(RUNTIME_DROP_IN_CONFIG).
        type: dict
        default: {}
      gpu_operator_cdi:
        description:
          - Whether GPUs reach containers by CDI. Without it, a pod may see GPUs that it did not request.
          - If you turn it off, set C(NVIDIA_RUNTIME_SET_AS_DEFAULT) to the text V(false) in
            O(gpu_operator_toolkit_env).
        type: bool
        default: true
      gpu_operator_nri:
        description:
          - Whether to use the NRI plugin, which needs no containerd paths and removes RuntimeClass C(nvidia).
          - It needs an empty C(kai_scheduler_runtime_class).
        type: bool
        default: false
      gpu_operator_nfd:
        description: Whether to install Node Feature Discovery. Turn it off if the cluster has one.
        type: bool
        default: true
      gpu_operator_rdma:
        description: >-
          How GPUDirect RDMA works. V(dma_buf) needs no module. The others load C(nvidia-peermem), with the Network
          Operator's drivers or with those on the host.
        type: str
        choices: [dma_buf, peermem, peermem_host_mofed]
        default: dma_buf
      gpu_operator_mig_strategy:
        description: V(single) offers MIG devices as C(nvidia.com/gpu), and V(mixed) by their profiles.
        type: str
        choices: [single, mixed, none]
        default: single
      gpu_operator_mig_nodes:
        description:
          - Each node's MIG layout, such as V(all-1g.10gb) or V(all-disabled). A node that is left out keeps its own.
          - A change is refused on a node with GPU pods, and so is editing or dropping the layout that such a node has.
        type: dict
        default: {}
      gpu_operator_mig_layouts:
        description: Your own layouts by name, in the form of the MIG manager's C(mig-configs). They replace NVIDIA's.
        type: dict
        default: {}
      gpu_operator_mig_reboot:
        description: Whether the MIG manager may reboot a node.
        type: bool
        default: false
      gpu_operator_time_slicing_replicas:
        description:
          - How many times each GPU is offered. Slices share memory and faults.
          - It applies to all nodes, and KAI counts each slice as a GPU.
        type: int
        default: 1
      gpu_operator_upgrade_crds:
        description:
          - Whether to bring the CRDs up to date before each install or upgrade.
          - Helm never upgrades CRDs, and an old one silently drops new fields.
        type: bool
        default: true
      gpu_operator_min_gpu_nodes:
        description: How many nodes must offer GPUs. With 0, a cluster without GPU nodes passes.
        type: int
        default: 1
      gpu_operator_settle_seconds:
        description: >-
          How long health must last after a change, since the operator does not say which change it has seen.
        type: int
        default: 20
      gpu_operator_validate:
        description:
          - Whether to run a CUDA program on a free GPU after each change.
          - It runs outside tenants' nodes.
        type: bool
        default: false
      gpu_operator_validation_image:
        description: The program's image. It must print C(Test PASSED).
        type: str
        default: nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0-ubuntu22.04
