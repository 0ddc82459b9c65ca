argument_specs:
  main:
    short_description: Install NVIDIA's Network Operator and its shared RDMA device plugin
    version_added: 2.0.0
    description:
      - Installs the operator and its NicClusterPolicy, and succeeds only once nodes offer the RDMA resource.
      - >-
        The nodes keep their own adapter driver. Node Feature Discovery, which the GPU Operator brings, must have
        labelled the adapters.
    options:
      network_operator_enabled: {description: Whether C(site.yml) runs this role., type: bool}
      network_operator_kubeconfig:
        description: The cluster's kubeconfig, as a path or its content. By default the environment's.
        type: raw
      network_operator_context: {description: The kubeconfig's context., type: str}
      network_operator_state:
        description: Whether the operator should be installed. After a removal no new pod gets the device.
        type: str
        choices: [present, absent]
        default: present
      network_operator_confirm_delete: {description: Must be V(network-operator) for a removal., type: str}
      network_operator_adopt:
        description: >-
          Whether to take over a Helm release network-operator/network-operator and a NicClusterPolicy that someone else
          made. The release's values, the policy's tolerations and its shared device plugin are replaced.
        type: bool
        default: false
      network_operator_version:
        description: The chart's exact version, which is also that of the plugin's image.
        type: str
        default: 26.4.1
      network_operator_chart:
        description: >-
          Another source for the chart than https://helm.ngc.nvidia.com/nvidia. The keys are C(repo_url), C(name),
          C(path), C(username), C(password), C(ca_cert) and C(validate_certs).
        type: dict
        default: {}
      network_operator_image_registry:
        description: A mirror that takes the place of nvcr.io in the images' names.
        type: str
        default: ""
      network_operator_image_pull_secrets:
        description: Secrets in namespace network-operator for pulling the images.
        type: list
        elements: str
        default: []
      network_operator_tolerations:
        description: Tolerations for the site's own taints. The plugin tolerates all of this collection's.
        type: list
        elements: dict
        default: []
      network_operator_values: {description: Helm values that win over the role's., type: dict, default: {}}
      network_operator_timeout: {description: The seconds to wait for the devices., type: int, default: 600}
      network_operator_resource:
        description: The resource that pods ask for. One unit gives a container every selected adapter of its node.
        type: str
        default: rdma/ib
      network_operator_selectors:
        description:
          - >-
            Which adapters to offer. The keys are C(vendors), C(deviceIDs), C(drivers), C(ifNames) and C(linkTypes), each
            with a list. An adapter must match every key.
          - The last two need the kernel module C(ib_ipoib) on InfiniBand. For RoCE, the link type is V(ether).
          - Leave out the adapters of a storage or management network, since a tenant's pods get all that are selected.
        type: dict
        default: {vendors: ["15b3"], linkTypes: [infiniband]}
      network_operator_slots:
        description: How many containers may have the device on one node. It does not divide the bandwidth.
        type: int
        default: 1000
      network_operator_min_nodes:
        description: How many nodes must offer the resource. A warning names any other node that has an adapter.
        type: int
        default: 1
      network_operator_settle_seconds:
        description: How long the devices must stay healthy after a change, since the operator does not say when it has seen one.
        type: int
        default: 20
