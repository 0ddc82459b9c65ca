argument_specs:
  main:
    short_description: Install NodeWright
    description:
      - Installs, upgrades or removes the operator behind M(gpufleet.tenancy.node_package).
      - A failed upgrade is never rolled back, since a rollback can delete every resource. Correct it and run again.
      - It refuses to install beside another NodeWright, or to change version during a rollout.
    options:
      nodewright_enabled: {description: Whether C(site.yml) runs this role., type: bool}
      nodewright_state:
        description:
          - V(absent) removes the operator, and with it every NodeWright resource and DeploymentPolicy.
          - Packages with C(uninstall.enabled) are then uninstalled on all nodes at once. The CRDs of
            C(nodewright.nvidia.com) stay.
        type: str
        choices: [present, absent]
        default: present
      nodewright_confirm_delete: {description: Must be V(nodewright) for a removal., type: str}
      nodewright_kubeconfig: {description: The cluster's kubeconfig; a path or its content., type: raw}
      nodewright_context: {description: The context in that kubeconfig., type: str}
      nodewright_namespace: {description: Where the operator and its privileged pods run., type: str, default: nodewright}
      nodewright_release_name: {description: The Helm release., type: str, default: nodewright}
      nodewright_version:
        description: The chart's version, which pins the tags and digests of the operator, agent and kubectl images.
        type: str
        default: v0.21.0
      nodewright_chart:
        description:
          - Another source than C(oci://ghcr.io/nvidia/nodewright/charts).
          - It takes C(repo_url), C(name), C(path), C(username), C(password), C(ca_cert) and C(validate_certs).
        type: dict
        default: {}
      nodewright_operator_image:
        description: The operator's image, without a tag.
        type: str
        default: ghcr.io/nvidia/nodewright/operator
      nodewright_agent_image:
        description: The agent's image, without a tag.
        type: str
        default: ghcr.io/nvidia/nodewright/agent
      nodewright_kubectl_image:
        description: The image of the chart's hooks, without a tag.
        type: str
        default: docker.io/alpine/kubectl
      nodewright_pause_image: {description: The pause image; with its tag., type: str, default: "registry.k8s.io/pause:3.10"}
      nodewright_image_pull_secrets:
        description: Secrets in the operator's namespace for pulling the images. The chart takes one at most.
        type: list
        elements: str
        default: []
      nodewright_node_selector: {description: The labels of the nodes for the operator itself., type: dict, default: {}}
      nodewright_tolerations:
        description: The operator's tolerations.
        type: list
        elements: dict
        default:
          - {key: gpufleet.io/control-planes, operator: Exists, effect: NoSchedule}
          - {key: nodewright.nvidia.com, operator: Exists, effect: NoSchedule}
      nodewright_values: {description: Helm values that win over the role's., type: dict, default: {}}
      nodewright_adopt: {description: Take over a release of this name that others installed., type: bool, default: false}
      nodewright_wait:
        description: Wait until the operator is ready. Turn it off for a cluster that has no nodes yet.
        type: bool
        default: true
      nodewright_timeout: {description: The seconds to wait for that., type: int, default: 600}
