argument_specs:
  main:
    short_description: Install vCluster Standalone on servers
    description:
      - Runs on all servers of the site in one play. Those that are not control-plane nodes become workers.
      - Installs Calico in place of Flannel, and saves a kubeconfig on the control machine.
      - Each control-plane server needs a distinct host name, which becomes its Node's name. A worker's Node takes its
        inventory name.
      - A join token is for one node, lasts for the timeout plus five minutes, and is revoked after use. The vendor's
        scripts may show it in their command lines. Only root can read the Platform's access key, in
        C(/etc/vcluster/secrets).
    options:
      vcluster_standalone_name:
        type: str
        default: site
        description: The cluster's name.
      vcluster_standalone_state:
        type: str
        default: present
        choices: [present, absent]
        description: Whether the servers in the play should be installed.
      vcluster_standalone_confirm_delete:
        type: raw
        default: ""
        description: For removal, the cluster's name. With only workers in the play, their names.
      vcluster_standalone_control_planes:
        type: list
        elements: str
        description: One or three inventory hosts; those of group C(control_plane) by default.
      vcluster_standalone_kubeconfig:
        type: str
        default: kubeconfigs/host.yaml
        description:
          - Where to save the kubeconfig, relative to where the playbook was started.
          - It gets mode 0600. A file that holds other clusters is refused.
      vcluster_standalone_version:
        type: str
        default: 0.36.1
        description: vCluster's version.
      vcluster_standalone_kubernetes_version:
        type: str
        default: v1.35.0
        description:
          - The version of Kubernetes.
          - vCluster's C(privateNodes.autoUpgrade) is on by default, so a new version reaches the workers without the
            role's health checks.
      vcluster_standalone_upgrade:
        type: bool
        default: false
        description: Allow a change of either version, node by node. vCluster documents no upgrade, so this is unverified.
      vcluster_standalone_gangs:
        type: raw
        default: ""
        description:
          - Whether Kubernetes 1.34 and 1.35 get the flags for MutatingAdmissionPolicy, which tenants' gangs need.
          - If blank, a new cluster gets them and an existing one stays as it is. A change restarts the nodes in turn.
      vcluster_standalone_release_url:
        type: str
        default: https://github.com/loft-sh/vcluster/releases/download
        description: Where the releases are, each in a folder C(vVERSION).
      vcluster_standalone_installer:
        type: dict
        default: {}
        description: >-
          The C(sha256) of C(install-standalone.sh), which an install requires.
          Optionally another C(url), or a local file as C(src), relative to where the playbook was started.
      vcluster_standalone_binary:
        type: dict
        default: {}
        description: The same for C(vcluster-linux-ARCH-standalone).
      vcluster_standalone_bundle:
        type: dict
        default: {}
        description:
          - The same for a Kubernetes bundle, at a site without internet.
          - Without one, no checksum covers Kubernetes' programs. None ever covers the C(vcluster-selinux) package, or
            the files that a joining control-plane node takes from the cluster.
      vcluster_standalone_download_ca_cert:
        type: str
        default: ""
        description: A file on the control machine with a CA to trust for those downloads.
      vcluster_standalone_image_registry:
        type: str
        default: ""
        description: A registry without a login that mirrors vCluster's and Calico's images.
      vcluster_standalone_address:
        type: str
        default: ""
        description: Set for each control-plane node whose SSH address is not the one at which the others reach it.
      vcluster_standalone_endpoint:
        type: str
        default: ""
        description:
          - Where workers and clients find the API, such as a TCP load balancer. By default the first node, at port
            8443.
          - A node keeps the endpoint at which it joined, so with three nodes use a load balancer from the start. While
            this is unset, a new address of the first node is a new endpoint.
      vcluster_standalone_abandon_endpoints:
        type: list
        elements: str
        default: []
        description:
          - Earlier endpoints that no node calls any more, and that may stop working.
          - A node keeps the endpoint at which it joined, so a change that would cut it off is refused.
          - A control-plane node's own address at port 8443 keeps working without an entry in C(extraSANs), so a load
            balancer can be added at any time.
      vcluster_standalone_pod_cidr:
        type: str
        default: 10.244.0.0/16
        description:
          - The pods' network. Fixed at the first start.
          - It must not overlap the servers' networks.
      vcluster_standalone_service_cidr:
        type: str
        default: 10.96.0.0/12
        description:
          - The Services' network. Fixed at the first start.
          - It must not overlap the servers' networks.
      vcluster_standalone_config:
        type: raw
        default: {}
        description:
          - More of C(vcluster.yaml), as a mapping or as text.
          - A single node can grow to three only if it started with C(controlPlane.backingStore.etcd.embedded.enabled).
            Diffs hide what may be secret.
      vcluster_standalone_platform:
        type: dict
        default: {}
        description:
          - The C(host), C(access_key) and C(project) of an outside vCluster Platform. Three control-plane nodes need
            its licence.
          - So do licensed features in O(vcluster_standalone_config). One node is installed without a licence, as in
            vCluster's quick start, although its plan table asks for the Free plan.
          - A connected Platform can edit C(vcluster.yaml). The next run puts the inventory's settings back.
      vcluster_standalone_cni:
        type: str
        default: calico
        choices: [calico, none]
        description: With V(none), install a network plugin that enforces policy yourself. Nodes are not Ready until then.
      vcluster_standalone_cni_version:
        type: str
        default: v3.31.7
        description: The version of Calico's C(tigera-operator) chart. From v3.32 it no longer holds its CRDs.
      vcluster_standalone_cni_chart:
        type: dict
        default: {}
        description: Another place for that chart, with C(repo_url) or C(path), and C(username), C(password) and C(ca_cert).
      vcluster_standalone_cni_values:
        type: raw
        default: {}
        description: More values for that chart.
      vcluster_standalone_runs_tenant_control_planes:
        type: bool
        description: Label this Node C(gpufleet.io/control-planes=true). By default the control-plane nodes, which should have no GPUs.
      vcluster_standalone_reserve_for_control_planes:
        type: bool
        default: false
        description: Also taint such a Node, so that it runs only what tolerates C(gpufleet.io/control-planes).
      vcluster_standalone_node_labels:
        type: dict
        default: {}
        description: More labels for this Node.
      vcluster_standalone_node_taints:
        type: list
        default: []
        elements: str
        description: More taints for this Node, each as C(KEY=VALUE:EFFECT) or C(KEY:EFFECT).
      vcluster_standalone_join_flags:
        type: list
        default: []
        elements: str
        description: More arguments for the workers' join script.
      vcluster_standalone_min_disk_gib:
        type: int
        default: 20
        description: The free space that a new node needs under C(/var/lib).
      vcluster_standalone_timeout:
        type: int
        default: 900
        description: Seconds for each step on each node.
