argument_specs:
  main:
    short_description: Install NVIDIA Run:ai
    description:
      - Installs or removes one of four environments. Tenants get theirs from C(tenant_runai).
      - For a cluster that is not a tenant, call the role with O(runai_environment), on a local connection and after the
        GPU Operator.
      - C(site.yml) installs the central control plane if C(runai_enabled) is true.
      - A tenant sets these variables, without their prefix, in C(tenant_runai_settings). From the site it inherits only
        O(runai_registry_server), O(runai_registry_username), O(runai_version), O(runai_chart_repositories) and
        O(runai_ingress_namespace).
      - Those settings are stored with the tenant, except C(password), C(registry_token), C(tls_key),
        C(chart_repositories), C(adopt) and C(timeout). A survey's answer replaces all that is stored, unless it has
        only those six keys.
      - Secret C(gpufleet-system/runai-central) holds the central address, authority and logins. Secret
        C(runai-cluster-NAME) holds a cluster's UUID, version 2's client secret, and the IDs of what its teams made.
        With a dedicated control plane, that Secret is in the tenant's cluster.
    options:
      runai_kubeconfig:
        description: >-
          The kubeconfig of the cluster to install into, as a path or its content. By default the environment's.
        type: raw
      runai_context:
        description: The kubeconfig's context.
        type: str
      runai_environment:
        description: >-
          V(host) is the central control plane, V(registration) registers one cluster with it, V(tenant) installs a
          cluster's components, and V(dedicated) installs everything into one cluster.
        type: str
        choices: [host, registration, tenant, dedicated]
        default: host
      runai_engine:
        description:
          - V(platform) has vCluster Platform run its own certified templates.
          - Those need Platform 4.12 and install Run:ai 2. They support no cert-manager, teams, mirrors or overrides. A
            removal needs O(runai_password), and O(runai_ca_cert) unless the authority is public. Tenants always use
            V(native).
        type: str
        choices: [native, platform]
        default: native
      runai_state:
        description: Whether the environment should exist.
        type: str
        choices: [present, absent]
        default: present
      runai_confirm_delete:
        description: For a removal, O(runai_cluster_name), or V(runai) for the host or a cluster without a name.
        type: str
      runai_cluster_name:
        description: The cluster's name in Run:ai. A dedicated control plane calls its cluster V(runai) by default.
        type: str
      runai_cluster_domain:
        description:
          - The cluster's own DNS name. By default its name in front of the central domain, or the dedicated domain.
          - The role makes no certificate for it. Run:ai reads one from Secret C(runai/runai-cluster-domain-tls-secret).
        type: str
      runai_teams:
        description:
          - The cluster's projects, as C(tenant_runai_teams) gives them.
          - Each has a C(name), and optionally a C(description), a guarantee C(gpus) (0), a cap C(gpu_limit) (unlimited)
            and a C(node_pool) that exists (V(default)). C(gpu_weight) (1) is its share of idle GPUs, in a node pool
            with adjustable weights.
          - Its C(department) (V(teams)) and C(namespace) (Run:ai's choice) cannot change later. A missing department is
            created with the sum of its teams' guarantees. One that others made must have that many GPUs.
          - Each of its C(members) has a C(role), by its name in Run:ai, and one of C(user), C(group) and
            C(service_account).
          - At most 200 teams, with 2,000 members in all.
        type: raw
      runai_confirm_delete_teams:
        description: The teams that may be removed from O(runai_teams) together with their workloads and data volumes.
        type: raw
      runai_adopt:
        description: Whether to take over a release, or a team's project, of the same name that somebody else made.
        type: bool
        default: false
      runai_on_host_nodes:
        description: >-
          For V(tenant), whether the cluster runs on the host's nodes and so has no GPU Operator of its own.
        type: bool
        default: false
      runai_host_kubeconfig:
        description: For V(tenant), the host's kubeconfig. By default the environment's.
        type: raw
      runai_host_context:
        description: That kubeconfig's context.
        type: str
      runai_version:
        description:
          - The charts' version. Without a patch number, the newest at the time of an install or a change.
          - >-
            By default V(3.0), or V(2.26) for a control plane that runs version 2 or is first installed with a
            O(runai_registry_token).
        type: str
      runai_domain:
        description: The control plane's DNS name. By default one under nip.io for the address of the ingress.
        type: str
      runai_address:
        description: HOST or HOST:PORT to dial in place of the domain, which the certificate must still name.
        type: str
      runai_username:
        description: The administrator. By default E(RUNAI_USERNAME), or else admin@run.ai.
        type: str
      runai_password:
        description:
          - The administrator's password. By default E(RUNAI_PASSWORD), or else one is made and kept.
          - To change it, do so in Run:ai first.
        type: str
        no_log: true
      runai_registry_server:
        description: The registry that the token is for. Version 3 has no images on JFrog, and ignores a token for it.
        type: str
        default: https://runai.jfrog.io
      runai_registry_username:
        description: The registry's user.
        type: str
        default: self-hosted-image-puller-prod
      runai_registry_token:
        description:
          - The registry's token. By default E(RUNAI_REGISTRY_TOKEN).
          - Version 3 needs none. For version 2, write V(anonymous) where none is needed.
          - The cluster's administrators can read it, so environment V(tenant) refuses the central control plane's.
          - For a mirror with a login, also set O(runai_registry_server) and O(runai_registry_username), and name the
            mirror in O(runai_overrides).
        type: str
        no_log: true
      runai_tls:
        description:
          - Where the control plane's certificate comes from.
          - A V(self_signed) one lasts two years, and a run in the second renews it. V(cert_manager) installs
            cert-manager if it is missing, and a removal leaves it.
        type: str
        choices: [self_signed, provided, cert_manager]
        default: self_signed
      runai_tls_cert:
        description: For V(provided), the certificate with its chain, as PEM or a path.
        type: str
      runai_tls_key:
        description: For V(provided), its key, as PEM or a path.
        type: str
        no_log: true
      runai_tls_issuer:
        description: >-
          For V(cert_manager), a ClusterIssuer's name or an Issuer's spec. By default an authority of our own.
        type: raw
      runai_ca_cert:
        description: The authority behind that certificate, as PEM or a path, unless it is a public one.
        type: str
      runai_ingress_class:
        description: The class of an ingress controller that exists. Without it, ingress-nginx is installed.
        type: str
      runai_ingress_namespace:
        description:
          - The ingress controller's namespace.
          - Tenants on dedicated nodes may reach port 443 of its pods. For another port, add a rule under
            C(policies.networkPolicy.workload.egress) in C(tenant_values).
        type: str
        default: ingress-nginx
      runai_ingress_expose:
        description:
          - How the ingress-nginx that the role installs is reached. V(nodes) is port 443 of up to three nodes. V(auto)
            chooses that on a cluster that shows no load balancer.
          - Nodes labelled for control planes are preferred, and later runs keep the choice. V(nodes) is never used with
            kube-proxy's IPVS mode, nor on an address where the API server has port 443.
        type: str
        choices: [auto, load_balancer, nodes]
        default: auto
      runai_storage_class:
        description: The class of the control plane's volumes. By default the cluster's.
        type: str
      runai_min_gpu_nodes:
        description: How many nodes must offer GPUs first. With V(0) a host needs no GPU Operator. Native engine only.
        type: int
        default: 1
      runai_chart_repositories:
        description: Mirrors and logins, as M(gpufleet.tenancy.stack_instance) takes them.
        type: raw
        no_log: true
      runai_overrides:
        description: >-
          Charts and values, as that module takes them, for the tasks C(ingress), C(cert-manager), C(control-plane),
          C(prometheus) and C(cluster). Their namespaces and release names are fixed.
        type: raw
        no_log: true
      runai_platform:
        description:
          - For engine V(platform). The keys are C(project), C(host), C(access_key), C(ca_cert), C(cluster),
            C(create_cluster) and C(parameters).
          - C(create_cluster) also creates the cluster, from the Platform's own template. This collection's ledger and
            admission policy do not cover such a cluster.
        type: dict
        no_log: true
      runai_timeout:
        description: Seconds for each wait; for Run:ai's API at most 600.
        type: int
        default: 1800
