argument_specs:
  main:
    short_description: Install vCluster Platform
    description:
      - Installs the Platform with a project, and leaves the licence for tenants in the cluster.
      - Secret C(gpufleet-system/vcluster-platform-api-key) holds the Platform's host, project and CA, and the shared
        access key C(gpufleet-tenants) for clusters elsewhere. M(gpufleet.tenancy.vcluster_platform_info) returns that
        key with C(return_access_key). To rotate it, delete the access key and run the role again.
    options:
      vcluster_platform_kubeconfig:
        description: The cluster's kubeconfig, as a path or its content. By default the environment's.
        type: raw
      vcluster_platform_context:
        description: The kubeconfig's context.
        type: str
      vcluster_platform_state:
        description: Whether vCluster Platform should be installed.
        type: str
        choices: [present, absent]
        default: present
      vcluster_platform_confirm_delete:
        description: Must be V(vcluster-platform) for a removal.
        type: str
      vcluster_platform_adopt:
        description: >-
          Whether to take over a Helm release vcluster-platform/vcluster-platform that someone else installed. Its
          values are replaced.
        type: bool
        default: false
      vcluster_platform_version:
        description: The chart's exact version.
        type: str
        default: "4.12.0"
      vcluster_platform_chart:
        description: >-
          Another source for the chart than https://charts.loft.sh. The keys are C(repo_url), C(name), C(path),
          C(username), C(password), C(ca_cert) and C(validate_certs).
        type: dict
        default: {}
      vcluster_platform_image_registry:
        description: A mirror that takes the place of ghcr.io in the images' names.
        type: str
        default: ""
      vcluster_platform_image_pull_secrets:
        description: Secrets in namespace vcluster-platform for pulling the images.
        type: list
        elements: str
        default: []
      vcluster_platform_tolerations:
        description: Tolerations for its pod, which always tolerates taints with the keys of the node selector.
        type: list
        elements: dict
        default: []
      vcluster_platform_values:
        description: Helm values, merged over those that the other variables give. A list replaces the role's.
        type: dict
        default: {}
      vcluster_platform_timeout:
        description: The seconds that Helm may take, and then the wait for health.
        type: int
        default: 900
      vcluster_platform_admin_username:
        description: The administrator's name.
        type: str
        default: admin
      vcluster_platform_admin_password:
        description:
          - The administrator's first password, of 12 characters or more. An install needs it.
          - It is kept in a Secret, outside Helm's values. A Platform that has already started may keep its old
            password.
        type: str
      vcluster_platform_licence_key:
        description: An offline licence key. Without one, the Platform must reach the vendor's licence server.
        type: str
      vcluster_platform_host:
        description:
          - The Platform's host name, with an optional port. Tenants' control planes must reach it.
          - Setting it turns the vendor's public address off.
        type: str
      vcluster_platform_vendor_address:
        description: Whether to take a public address that the vendor hosts, instead of a host name of your own.
        type: bool
        default: false
      vcluster_platform_expose:
        description:
          - How the host name leads to the Platform.
          - With any choice but V(ingress), the Platform serves the certificate itself, and its Service also opens plain
            HTTP. With V(node_port), put the port (30000 to 32767) in O(vcluster_platform_host).
        type: str
        choices: [ingress, cluster_ip, node_port, load_balancer]
        default: ingress
      vcluster_platform_ingress_class:
        description: The class of the Ingress.
        type: str
        default: nginx
      vcluster_platform_tls_secret:
        description: The TLS Secret for the host name, in namespace vcluster-platform.
        type: str
        default: loft-tls
      vcluster_platform_ca_cert:
        description: The CA of that certificate, as PEM or a path, if it is not a public one.
        type: str
      vcluster_platform_node_selector:
        description: Labels of the nodes that may run the Platform, which holds the keys to the whole cluster.
        type: dict
        default: {}
      vcluster_platform_project:
        description: The project that licensed tenants join. It is created if it is missing.
        type: str
        default: tenants
