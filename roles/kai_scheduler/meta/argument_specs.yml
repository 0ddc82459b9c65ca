argument_specs:
  main:
    short_description: Install KAI Scheduler
    description:
      - Installs KAI after the GPU Operator, and closes its uncapped default queue.
      - The chart runs hook Jobs, so the cluster must have a node, or be able to get one.
    options:
      kai_scheduler_kubeconfig:
        description: The cluster's kubeconfig, as a path or its content. By default the environment's.
        type: raw
      kai_scheduler_context:
        description: The kubeconfig's context.
        type: str
      kai_scheduler_state:
        description: Whether KAI Scheduler should be installed.
        type: str
        choices: [present, absent]
        default: present
      kai_scheduler_confirm_delete:
        description: Must be V(kai-scheduler) for a removal.
        type: str
      kai_scheduler_adopt:
        description: >-
          Whether to take over a Helm release kai-scheduler/kai-scheduler that someone else installed. Its values are
          replaced. It also takes over their Topologies, and nodes' labels for a topology's levels.
        type: bool
        default: false
      kai_scheduler_version:
        description: The chart's exact version.
        type: str
        default: v0.16.8
      kai_scheduler_chart:
        description: >-
          Another source for the chart than oci://ghcr.io/kai-scheduler/kai-scheduler. The keys are C(repo_url),
          C(name), C(path), C(username), C(password), C(ca_cert) and C(validate_certs).
        type: dict
        default: {}
      kai_scheduler_image_registry:
        description: A mirror that takes the place of ghcr.io in the images' names.
        type: str
        default: ""
      kai_scheduler_image_pull_secrets:
        description: Secrets in namespace kai-scheduler for pulling the images.
        type: list
        elements: str
        default: []
      kai_scheduler_tolerations:
        description: Tolerations for KAI's services, which always tolerate C(gpufleet.io/control-planes).
        type: list
        elements: dict
        default: []
      kai_scheduler_values:
        description:
          - Helm values, merged over those that the other variables give. A list replaces the role's.
          - On v0.16.1 to v0.17.0 the role turns off the eviction of gangs that have lost a pod. To choose a delay
            instead, set C(scheduler.args.default-staleness-grace-period), for example to V(30m).
        type: dict
        default: {}
      kai_scheduler_timeout:
        description: The seconds that Helm may take, and then the wait for health.
        type: int
        default: 600
      kai_scheduler_node_selector:
        description: Labels of the nodes that may run KAI's services.
        type: dict
        default: {}
      kai_scheduler_gpu_fractions:
        description: Whether pods may ask for a fraction of a GPU. Nothing holds a pod to its fraction.
        type: bool
        default: true
      kai_scheduler_block_visible_devices:
        description: >-
          Whether KAI hides the GPUs from its pods' containers that ask for none, and refuses others that set
          C(NVIDIA_VISIBLE_DEVICES).
        type: bool
        default: true
      kai_scheduler_cdi:
        description:
          - Whether shared GPUs reach pods by CDI. V(auto) follows the GPU Operator, and so needs it.
          - If C(nvidia-smi) finds no device in a pod with a fraction, set this and O(kai_scheduler_runtime_class)
            explicitly.
        type: raw
        default: auto
      kai_scheduler_runtime_class:
        description: The RuntimeClass of pods that share a GPU, and of reservation pods. Empty sets none.
        type: str
        default: nvidia
      kai_scheduler_placement:
        description:
          - Whether pods fill nodes one by one or spread over them.
          - With either, KAI deletes no running pod in order to pack nodes.
        type: str
        choices: [binpack, spread]
        default: binpack
      kai_scheduler_default_queue_gpus:
        description: The GPU limit of C(default-queue), where pods without a queue land; a number or V(unlimited).
        type: raw
        default: 0
      kai_scheduler_topologies:
        description:
          - Topologies, each with a C(name), its C(levels) as node labels, widest first, and optionally C(state) and
            C(nodes). That maps each level to its values, and each value to the nodes that get it as a label.
          - Quote a value such as V(01), which YAML would read as a number. A level that is not under C(nodes) is left
            to whoever sets that label. A different value that someone else set is refused without
            O(kai_scheduler_adopt).
          - Dropping a node or a level, or C(state=absent), removes the labels that the role set. Dropping the whole
            entry removes nothing. Changing the levels replaces the Topology.
          - A listed node that is not in the cluster gets a warning, or is refused if its name looks like a misspelling.
        type: list
        elements: dict
        default: []
      kai_scheduler_node_pools:
        description:
          - >-
            Node pools, each with a scheduler of its own. An entry has a C(name), a C(node_selector) or C(nodes) or both,
            and optionally C(placement) and C(state). A tenant gets one through C(tenant_gpus).
          - >-
            C(node_selector) maps node labels, such as C(nvidia.com/gpu.product), to a value or a list of values. A node
            under C(nodes) is in that node pool whatever its labels. Any other node that fits two selectors is refused.
          - A node stays in its node pool while it lacks a selector's C(nvidia.com) label, as it does when that is renewed.
        type: list
        elements: dict
        default: []
      kai_scheduler_confirm_shortfall:
        description: >-
          The node pools whose guarantees this run may break, because an onboarding will move them next, or that may
          lose a node on which KAI pods run. V(default) is that of all other nodes.
          Give it with C(-e), for one run.
        type: raw
      kai_scheduler_selects_nodes:
        description: >-
          Whether to apply the node pools that have a C(node_selector). It is false in a private tenant's cluster, which
          would otherwise inherit the host's.
        type: bool
        default: true
