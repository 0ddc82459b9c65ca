argument_specs:
  main:
    short_description: Install NVIDIA Run:ai
    description: Installs or removes one of four environments. Tenants get theirs from C(tenant_runai).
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
        description: V(platform) has vCluster Platform run its own certified templates.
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
        description: >-
          The cluster's own DNS name. By default its name in front of the central domain, or the dedicated domain.
        type: str
      runai_teams:
        description: The cluster's projects, as C(tenant_runai_teams) gives them.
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
        description: The administrator's password. By default E(RUNAI_PASSWORD), or else one is made and kept.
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
        type: str
        no_log: true
      runai_tls:
        description: Where the control plane's certificate comes from.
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
        description: The ingress controller's namespace.
        type: str
        default: ingress-nginx
      runai_ingress_expose:
        description: >-
          How the ingress-nginx that the role installs is reached. V(nodes) is port 443 of up to three nodes. V(auto)
          chooses that on a cluster that shows no load balancer.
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
        description: >-
          For engine V(platform). The keys are C(project), C(host), C(access_key), C(ca_cert), C(cluster),
          C(create_cluster) and C(parameters).
        type: dict
        no_log: true
      runai_timeout:
        description: Seconds for each wait; for Run:ai's API at most 600.
        type: int
        default: 1800
