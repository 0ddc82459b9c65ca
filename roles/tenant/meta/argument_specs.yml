# The types are raw because surveys and INI files give text and blanks. The module reads and checks each value.
argument_specs:
  main:
    short_description: Onboard a tenant
    description:
      - Claims the tenant's GPUs and nodes, puts up its fences, starts its cluster and writes its kubeconfig.
      - The inventory host is the tenant. Any other variable that starts with C(tenant_) is refused, and so is a near
        miss such as C(gpu_limit).
    options:
      tenant_name: &name
        type: raw
        description:
          - The tenant's name; the inventory host's by default. As an extra variable it selects one tenant.
          - It starts with a letter and has at most 52 characters.
      tenant_all:
        type: raw
        default: false
        description:
          - Whether extra variables may change the spec or state of every tenant of the run, and not just of one.
          - That includes one that reaches them through a template. A job in an AWX workflow may be one slice of many,
            so it counts as several tenants unless its limit is exactly one tenant's name.
      tenant_isolation:
        type: raw
        default: shared
        description: V(shared) host nodes, V(dedicated) ones, or V(private) nodes joined to its own cluster. Fixed at onboarding.
      tenant_trusted:
        type: raw
        default: false
        description: Whether the tenant may share a kernel with others. Shared nodes need it.
      tenant_department:
        type: raw
        description: The queue above the tenant's; C(tenants) by default, or C(dedicated-tenants) for a dedicated one.
      tenant_labels:
        type: raw
        description: A mapping of your own texts, such as a cost centre, with which its usage is reported. The tenant's statement shows them.
      tenant_nodes:
        type: raw
        description:
          - A dedicated tenant's host nodes, or a private tenant's inventory hosts. A list has at most 5,000.
          - It takes Ansible's and Slurm's ranges, such as V(gpu-[01:08]), V(gpu-[01:08:2]) or V(rack-[a:c]-[1-4,7]).
            Quote a range inside YAML's brackets or braces.
      tenant_node_count:
        type: raw
        description:
          - How many GPU nodes a dedicated tenant gets, in place of C(tenant_nodes). Onboarding chooses them and keeps them.
          - It prefers one model, then spares, then idle nodes, and then one rack of C(kai_scheduler_topologies).
          - A node that is held, whose Node is deleted, or whose GPUs are now another model is replaced by one of its
            model. If none is free, the tenant keeps it, and the run warns.
          - The replacement has at least as many GPUs, and arrives before the old node is given up. A deleted Node
            that has no replacement is quarantined, so release it when it is back. A node with a local volume of the
            tenant's is kept until O(tenant_abandon_volumes) gives that data up.
          - It never takes a node that is unhealthy, cordoned, held other than as a spare, for control planes, or
            tainted beyond O(tenant_tolerated_taints). Nor does it take one that has somebody's local volume, lacks
            the device for O(tenant_rdma), or is outside the node pools of O(tenant_gpus).
          - A higher count adds nodes near the tenant's own. With a lower one, failed nodes go first, then those that
            another tenant lists, then idle ones. One with a local volume goes last.
          - When you change between names and a count, the tenant keeps the nodes that still fit. In a survey,
            answering one of them clears the other.
      tenant_node_selector:
        type: raw
        description:
          - "The labels of the nodes to choose from, such as V({nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3})."
          - When it changes, the tenant's nodes that do not match are exchanged. A node that only loses a label stays.
      tenant_auto_nodes:
        type: raw
        description:
          - A private tenant's Auto Nodes, as a list of C(provider) with C(static) and C(dynamic) pools.
          - It is vCluster's C(privateNodes.autoNodes), except that a dynamic pool must have C(limits).
          - Onboarding waits for the first node. The ledger and the InfiniBand partition do not cover these machines.
      tenant_ib_pkey:
        type: raw
        description: Its InfiniBand PKey; the first free one of C(ib_fabric_pkey_range) by default. Fixed once given.
      tenant_node_packages:
        type: raw
        description: Entries like M(gpufleet.tenancy.node_package), run on the tenant's own nodes before handover.
      tenant_gpus:
        type: raw
        description:
          - The GPUs guaranteed, such as V(4) or V(0.5). By default none, or all of a dedicated tenant's.
          - Or a number for each node pool that it may use, as a mapping, a list of mappings, or a text like C(h100=16,
            l40s=4). Pods that choose none get the first. V(default) stands for the nodes in no other.
          - A dedicated tenant also gets the node pools of its own nodes. A plain number is in its only node pool, or
            for a shared tenant in V(default).
          - AWX sorts the keys of a mapping, so use the list or the text where the order matters.
          - A dedicated tenant's default is not lowered while one of its GPU nodes offers no GPUs.
          - When a tenant loses a node pool, its queue there is closed but stays until offboarding. Running pods still
            count.
      tenant_gpu_limit:
        type: raw
        default: unlimited
        description:
          - The most GPUs that it may use, borrowed ones included.
          - With several node pools, give a cap for each as in O(tenant_gpus). One that is left out has none.
      tenant_gpu_weight:
        type: raw
        default: 1
        description: Its share of idle GPUs, relative to the department's other tenants.
      tenant_gpu_fractions:
        type: raw
        description:
          - Whether its pods may ask for a fraction of a GPU. Such a pod can see the node's other GPUs.
          - By default true on its own nodes, and on shared nodes only if its guarantee or cap is fractional.
          - A pod asks with the annotation C(gpu-fraction) or C(gpu-memory). On shared nodes it must ask for at least
            0.1 of a GPU or 4000 MiB, and for at least half of each if it asks for several GPUs.
      tenant_max_grace_seconds:
        type: raw
        default: 600
        description: On shared nodes, the longest grace period of a KAI pod, in its spec or in a deletion.
      tenant_max_pod_cpu:
        type: raw
        default: "8"
        description: On shared nodes, the most CPU that one pod without a GPU may request, or V(unlimited).
      tenant_max_pod_memory:
        type: raw
        default: 32Gi
        description: On shared nodes, the most memory that one pod without a GPU may request, or V(unlimited).
      tenant_cpu_limit:
        type: raw
        default: unlimited
        description:
          - The most CPU for its KAI pods, such as V(64).
          - It is also the queue's CPU quota, since with a quota of zero the tenant could not reclaim its GPUs.
          - With several node pools, give an amount for each as in O(tenant_gpus).
      tenant_memory_limit:
        type: raw
        default: unlimited
        description: The most memory for its KAI pods, such as V(512Gi). With several node pools, give an amount for each.
      tenant_queue_priority:
        type: raw
        description: The higher priority in a department gets idle GPUs first. KAI assumes 100.
      tenant_priority_classes:
        type: raw
        default: [train, build-preemptible, build, inference]
        description:
          - The priority classes that exist in its cluster, and that its KAI pods may name.
          - Their values are 50 for C(train), 75 for C(build-preemptible), 100 for C(build) and 125 for C(inference). A
            class that is left out is no pod's default.
      tenant_tolerated_taints:
        type: raw
        description:
          - The keys of site taints that its pods may tolerate.
          - Its own taint, C(nvidia.com/gpu), C(nvidia.com/mig-*) and C(node.kubernetes.io/*) are always allowed. Its
            cluster drops other tolerations, and names them in the pod's annotation C(gpufleet.io/dropped-tolerations).
      tenant_rdma:
        type: raw
        description:
          - Whether its pods may ask for an C(rdma/) resource. A private tenant gets a Network Operator of its own.
          - An untrusted tenant needs its own nodes, an InfiniBand partition, and the fabric's management keys in force.
          - Unset means off, but is refused while its pods have the device. With V(false) they keep it until they end.
      tenant_pod_security:
        type: raw
        default: baseline
        description: V(baseline), V(restricted), or for a trusted tenant V(privileged).
      tenant_quota:
        type: raw
        description:
          - ResourceQuota entries, as O(gpufleet.tenancy.vcluster_tenant#module:quota).
          - By default it allows 5,000 pods, 10,000 each of Secrets and ConfigMaps, 2,000 Services and 1,000 volume
            claims, and only the NodePorts and load balancers that its API and O(tenant_load_balancers) need.
          - On the host, caps on pods, CPU and memory are in the ResourceQuota C(NAME-pod-caps), other caps in
            C(NAME-caps), and the defaults in C(vc-NAME). Its CoreDNS counts against them.
          - A new amount does not restart the control plane, but adding or removing a key can. A full cap on Secrets or
            ConfigMaps is raised by two while Helm writes or a snapshot is requested.
          - To cap ephemeral storage below its present use, pause the tenant first.
      tenant_storage:
        type: raw
        default: unlimited
        description:
          - Its StorageClasses, each with the total size of its claims, such as V(2Ti) or V(unlimited). It gets no other
            class.
          - By default it sees and may claim every class of the host.
          - An empty mapping gives it none. A claim with an empty C(storageClassName) is refused, since it could bind
            any volume without a class.
          - The control plane's claim may be of any class, and its size comes on top. To add control-plane replicas, the
            tenant must be within its size in that class.
      tenant_datasets:
        type: raw
        description:
          - The shared volumes on which it gets a read-only claim. Each has a C(name), and either C(nfs) or C(csi).
          - C(name) and C(namespace) place the claim in the tenant's cluster. The namespace is C(default) unless you set
            it, is created if it is missing, and is never deleted. The claim says 1Mi, whatever the data's size.
          - C(nfs) has C(server) and C(path), or is the text C(SERVER:/PATH).
          - C(csi) has C(driver) and C(volume_handle), and may have C(volume_attributes), C(fs_type),
            C(node_stage_secret) and C(node_publish_secret). A Secret is C(NAMESPACE/NAME) on the host.
          - C(mount_options) adds to C(ro), which is always set.
      tenant_ingress:
        type: raw
        description:
          - Carries its Ingresses, and its HTTPRoutes where the host has Gateway API, to the host's controller.
          - C(class) is required, and is the only class that its Ingresses may have. With a C(gateway), it need not
            exist.
          - C(controller_namespace) is required. The pods there may call the tenant's on any port. C(controller_labels)
            narrows that to pods with these labels, so set it for a namespace such as C(kube-system).
          - C(domains) is required. V(nlp.example.com) covers that name and all under it, and V(*.nlp.example.com) only
            those under it.
          - C(gateway) is the C(NAMESPACE/NAME) of the Gateway for its HTTPRoutes. By default it gets every Gateway in
            the controller's namespace. It sees a copy under the same name, but one from C(kube-system) is in
            C(gateways).
          - C(own_certificates) lets its Ingresses name a C(secretName). It is false by default.
          - In a survey, V(none) takes it away.
      tenant_load_balancers:
        type: raw
        default: 0
        description:
          - How many Services of type LoadBalancer it may have. Their traffic is let in.
          - They may have ten ports each on average. C(services.nodeports) in O(tenant_quota) adds ports, and also
            allows Services of type NodePort.
      tenant_allowed_annotations:
        type: raw
        description:
          - Further annotations for its Ingresses, HTTPRoutes and Services, as keys or as prefixes that end with a
            slash.
          - Keys without a prefix are always allowed, as are those of Helm, Argo CD, Flux, kubectl, Prometheus, Ray,
            KServe, NVIDIA and vCluster, and a few of Kubernetes' own.
          - So are C(affinity), C(allowlist-source-range), C(whitelist-source-range), C(backend-protocol),
            C(ssl-redirect), C(force-ssl-redirect), C(limit-connections), C(limit-rps), C(proxy-body-size),
            C(proxy-buffering), C(proxy-request-buffering) and the three C(proxy-*-timeout) under
            C(nginx.ingress.kubernetes.io/).
          - So are C(router.tls), C(service.serversscheme) and C(service.sticky.cookie) under
            C(traefik.ingress.kubernetes.io/).
      tenant_expose:
        type: raw
        description:
          - How its API is reached, as O(gpufleet.tenancy.vcluster_tenant#module:expose); a NodePort by default.
          - Its keys are C(type), C(host), C(port), C(annotations), C(ingress_class) and C(parent_refs).
          - For the type V(ingress), ingress-nginx needs C(--enable-ssl-passthrough). With V(cluster_ip), groups and
            Stacks need a run from inside the host cluster.
      tenant_admin_groups:
        type: raw
        description:
          - The groups that are cluster-admin in its cluster.
          - In any list of groups, a directory name such as C(CN=leads,OU=Groups,DC=example) is one group. Quote it
            inside YAML's brackets or braces. Any other name with a comma must be an item of a YAML list.
          - Of Kubernetes' own groups, only C(system:serviceaccounts:NAMESPACE) is accepted.
      tenant_viewer_groups:
        type: raw
        description: The groups that may view its cluster.
      tenant_member_groups:
        type: raw
        description: The groups that may log in, and that have only the roles which its administrators give them.
      tenant_oidc:
        type: raw
        description:
          - The site's OpenID Connect provider, which each tenant's API server then trusts. Setting or removing it
            restarts that server. The tenant needs Kubernetes 1.30 or later.
          - C(issuer_url) is required, and must be exactly as the provider writes it. C(ca_cert) is a private authority,
            as PEM or as a file's path.
          - C(client_id_prefix) is V(kube-) by default, and is followed by the tenant's name.
          - C(username_claim) is V(sub) by default. With V(email), an address that is marked unverified cannot log in.
          - C(groups_claim) is V(groups) by default. C(scopes) lists what kubelogin asks for besides C(openid).
          - If the provider's keys are on another host or port than the issuer, open that in
            C(policies.networkPolicy.controlPlane.egress) of O(tenant_values).
      tenant_oidc_client_id:
        type: raw
        description:
          - Its own client at the provider, if that is not the prefix and its name.
          - Two tenants cannot have the same client.
      tenant_token_lifetime:
        type: raw
        description:
          - Without a provider, how long the kubeconfig to hand out lasts, from V(10m) to V(365d). By default V(30d).
          - Changing it or O(tenant_token_role) revokes the kubeconfigs that were issued. V(none) revokes them for good.
          - The token belongs to the account C(kube-system/gpufleet-login), and is issued only when the tenant's API is
            in reach.
      tenant_token_role:
        type: raw
        default: cluster-admin
        description: The ClusterRole of that kubeconfig.
      tenant_token_serial:
        type: raw
        default: 1
        description: Change it to revoke the kubeconfigs that were issued, and issue a new one.
      tenant_values:
        type: raw
        description:
          - Further vCluster Helm values. Those that would weaken its isolation, or on which vCluster 0.36 would not
            start, are refused.
          - The chart runs four values as templates, which could read the host's Secrets. So Helm templates are refused
            in C(controlPlane.ingress.spec), C(controlPlane.tlsRoute.spec),
            C(controlPlane.statefulSet.persistence.addVolumes) and C(experimental.deploy.host.manifestsTemplate).
            Ansible's own templates work as anywhere.
          - For a trusted tenant, setting C(sync.toHost.networkPolicies.enabled) to true passes its NetworkPolicies on
            unchecked, so that they can widen its network. False keeps any tenant's policies off the host.
          - vCluster deletes a StorageClass that a tenant creates. To keep those, leave O(tenant_storage) out and set
            C(sync.fromHost.storageClasses.enabled) to false.
      tenant_stacks:
        type: raw
        description:
          - Its applications, installed in order. Each entry has the options of M(gpufleet.tenancy.stack_instance).
          - C(parameters_from) maps parameters to the published outputs of earlier entries, as C(STACK.OUTPUT).
          - A relative C(src) is looked for where the playbook was started, and then beside the inventory.
      tenant_runai:
        type: raw
        description:
          - NVIDIA Run:ai in place of KAI, with a control plane of its own (V(dedicated)) or the site's (V(central)).
          - Fixed at onboarding.
      tenant_runai_teams:
        type: raw
        description: Its Run:ai projects, with their GPU quotas and members.
      tenant_runai_settings:
        type: raw
        description: The variables of role C(runai) for this tenant, without their prefix, such as C(domain).
      tenant_kubeconfig_delivery:
        type: raw
        default: file
        description:
          - V(file) or V(secret). With V(secret) the kubeconfigs are kept only in their Secrets, as suits AWX.
          - Either way they are in the key C(config) of the Secrets C(NAME-login) and C(NAME-kubeconfig), in the host
            namespace C(tenant-NAME). Files have mode 0600.
      tenant_state:
        type: raw
        description: V(paused) stops the tenant and frees its guarantee, and V(present) resumes it. Unset, it stays as it is.
      tenant_cleaning_package: &cleaning_package
        type: raw
        description:
          - The NodeWright packages that clean a host node whenever it changes hands.

          - Set it for the group C(tenants). It takes C(packages), C(drain), C(tolerations), C(priority) and C(serial)
            as M(gpufleet.tenancy.node_package) does.
          - Unset, a node that an untrusted tenant gives up is held. With V(false), nodes are handed on as they are.
          - NodeWright runs a package version only once on a node, so each cleaning is a resource of its own,
            C(clean-NODE-ID), which is deleted when it has succeeded.
          - A move between two tenants cleans once, or twice if their packages differ.
      tenant_licence:
        type: raw
        description:
          - The vCluster Platform that licenses private nodes and other paid features.
          - Its keys are C(host), C(access_key), C(project) and C(ca_cert). By default it is the site's own Platform.
      tenant_abandon_nodes: &abandon_nodes
        type: raw
        description:
          - Private machines that are gone for good, whose claims are released without a reset.
          - To move a private tenant's API to another address, name all its machines and Auto Nodes pools, and join them
            anew.
      tenant_abandon_volumes: &abandon_volumes
        type: raw
        description:
          - Local volumes that a tenant may be cut off from when their node changes hands.
          - Each is C(NAMESPACE/CLAIM), as that tenant sees the claim.
          - A name applies to every tenant that has such a claim on those nodes. The volume is not deleted, but a
            cleaning may wipe it.
      tenant_confirm_drop_annotations:
        type: raw
        description:
          - Keys or prefixes that may leave O(tenant_allowed_annotations) although the tenant uses them.
          - Its Ingresses, routes and Services are then served without them, even if one asked for a login.
      tenant_confirm_delete_teams:
        type: raw
        description: The Run:ai teams that may be removed though they are not empty.
      tenant_host_kubeconfig: &host_kubeconfig
        type: raw
        description: The host cluster's kubeconfig, if C(K8S_AUTH_*) or E(KUBECONFIG) do not give it.
      tenant_host_context: &host_context
        type: raw
        description: The context in that kubeconfig.
      tenant_kubeconfig_dir: &kubeconfig_dir
        type: raw
        default: kubeconfigs
        description: The folder of the tenants' kubeconfigs, relative to where the playbook was started.
      tenant_plan_dir:
        type: raw
        description:
          - A folder that gets the plan as C(plan.md) and C(plan.json), relative to where the playbook was started.
          - Both are written on each run, also when tenants are refused. Equal plans give equal JSON. Later releases may
            add fields and kinds, and raise C(format) if they remove or redefine one.
          - The JSON has C(format), which is 1, C(totals), C(disrupts), C(destroys), and an entry in C(hosts) for each
            host cluster. The totals count the tenants of each verdict, which is C(create), C(update), C(refused) or
            C(unchanged).
          - A host has C(server), C(cluster_id), C(effects), C(tenants), C(shared_changes), C(totals), C(capacity), and
            in C(undeclared) the tenants that the inventory has lost. The first two are empty for tenants that were
            refused before they reached a host.
          - A capacity has C(before) and C(after). Each is null, or has C(shared_gpus), C(guaranteed_gpus),
            C(free_gpus), C(dedicated_gpus), C(shared_nodes), C(dedicated_nodes) and C(held_nodes). The first three
            count the default node pool, and C(node_pools) has them for any other.
          - An effect has a C(kind), the C(tenant) that suffers it (null for the host), the tenants that it is
            C(caused_by), words for people in C(what), and the host's names of its C(pods). The kinds are C(deletes),
            C(evicts), C(stops), C(restarts), C(revokes), and C(disrupts) for any other.
          - A tenant has C(name), C(verdict), C(refusal) (null unless it is refused), C(warnings), C(claim),
            C(variables), its C(changes) in the order of the run, and in C(waits_for) the tenants that must first give
            back what it takes.
          - A claim has C(before) and C(after). Each is null, or has C(isolation), C(department), C(gpus), C(nodes),
            C(pkey) and C(paused). C(node_pools) splits the GPUs, if the tenant has any node pools.
          - An edited variable has its C(name), the C(path) of keys inside it, C(before) and C(after). Null means unset.
          - A change has C(layer), C(kind), C(name), a C(title) for people, a C(verb) (C(create), C(update) or
            C(delete)) and the C(fields) that an update changes. C(disrupts) says whether it stops work or takes access
            away, and C(destroys) whether it deletes data.
      tenant_control_plane_selector:
        type: raw
        default: {gpufleet.io/control-planes: "true"}
        description: The labels of the CPU-only nodes that run control planes. An empty mapping allows any node.
      tenant_network_policy_enforced:
        type: raw
        description:
          - Whether the host enforces network policy. Unless you set it, short-lived pods probe that. V(false) refuses
            untrusted tenants.
          - JupyterHub gives notebooks a privileged init container that blocks the cloud's metadata address, which Pod
            Security refuses. That container is dropped if the tenant is untrusted or this is V(true), unless
            O(tenant_values) opens the pods' egress. Otherwise the notebooks are refused.
      tenant_probe_image:
        type: raw
        default: docker.io/library/busybox:1.37.0
        description: The BusyBox image of those pods. O(tenant_image_registry) replaces C(docker.io).
      tenant_example_cuda_image:
        type: raw
        default: nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0-ubuntu22.04
        description: The image of the jobs on the tenant's page. O(tenant_image_registry) replaces C(nvcr.io).
      tenant_example_python_image:
        type: raw
        default: docker.io/library/python:3.13-slim
        description: The image of the service on that page. O(tenant_image_registry) replaces C(docker.io).
      tenant_node_conditions:
        type: raw
        description:
          - Further node conditions that mean a fault, as a mapping from each type to its bad status. C(*) matches any text.
          - The status C(ignore) turns off a built-in one. Those of NVSentinel, node-problem-detector, GKE, EKS and AKS
            are built in.
          - Besides conditions, onboarding records each node's GPUs, so that a loss is a fault. A node that offers
            none gets five minutes for its device plugin to start.
      tenant_overcommit:
        type: raw
        default: false
        description: Whether guarantees may exceed the GPUs that exist, for nodes yet to come.
      tenant_adopt:
        type: raw
        default: false
        description:
          - Whether to take over a namespace, queue, node label or vCluster that is not ours.
          - A vCluster of the tenant's name in another namespace than C(tenant-NAME) is refused.
      tenant_chart:
        type: raw
        description: Where vCluster's chart comes from, as O(gpufleet.tenancy.vcluster_tenant#module:chart).
      tenant_chart_version:
        type: raw
        description: The vCluster version of a new tenant; 0.36.1 by default. An existing tenant keeps its own.
      tenant_kubernetes_version:
        type: raw
        description: The Kubernetes version of a new tenant; the chart's by default. An existing tenant keeps its own.
      tenant_image_registry:
        type: raw
        description: A registry for all of vCluster's own images.
      tenant_helm_binary: &helm_binary
        type: raw
        default: helm
        description: The Helm program.
      tenant_wait:
        type: raw
        default: true
        description: Whether to wait for the cluster. If not, a later run writes the kubeconfig and works inside it.
      tenant_timeout: &timeout
        type: raw
        default: 600
        description: The seconds that one tenant may wait in all, for locks, drains and its cluster.
  offboard:
    short_description: Offboard a tenant
    description:
      - Deletes the tenant's cluster and data, releases its claims, and checks that nothing remains.
    options:
      tenant_name: *name
      tenant_confirm_delete:
        type: raw
        description: The tenant's name again. Without it nothing is deleted.
      tenant_abandon_nodes: *abandon_nodes
      tenant_abandon_volumes: *abandon_volumes
      tenant_host_kubeconfig: *host_kubeconfig
      tenant_host_context: *host_context
      tenant_kubeconfig_dir: *kubeconfig_dir
      tenant_cleaning_package: *cleaning_package
      tenant_helm_binary: *helm_binary
      tenant_timeout: *timeout
  accept:
    short_description: Test nodes, and release those that pass
    description:
      - Holds the nodes, and runs Jobs on them in the namespace C(gpufleet-acceptance).
      - Fails unless every node passes. Later AWX jobs get the figures as the artifact C(gpufleet_acceptance).
    options:
      accept_node_names:
        type: raw
        description:
          - The nodes, as a list or with commas, and with ranges such as C(gpu-[01:08]).
          - Without it, all nodes that await their acceptance are tested, but for those that have failed one.
      accept_thresholds:
        type: raw
        description:
          - A list of what nodes must have and reach. The first entry that fits a node decides.
          - After these comes one built-in entry, for eight C(NVIDIA-H100-80GB-HBM3) with 460 GB/s at 16G and 380 Gb/s.
          - C(product) is a pattern for the label C(nvidia.com/gpu.product), in which C(*) matches any text.
            C(node_selector) can narrow an entry down to the nodes with some labels.
          - C(gpus) is the number of GPUs, and is required.
          - C(all_reduce) is the least bus bandwidth with its unit, such as V(460 GB/s). More than one GPU needs it.
          - C(all_reduce_size) is the size of the message, V(1G) by default. Each GPU needs about three times as much memory.
          - C(ib_write_bw) is the least rate of one adapter with its unit, such as V(380 Gb/s). A node that offers RDMA
            needs it. With it, a node fails if the site has RDMA and the node offers none.
          - C(adapters) names the adapters to test, such as V(mlx5_[0-7]), and a missing one then fails the node. By
            default, all that a pod is given are tested.
          - C(dcgm_may_skip) names the tests of DCGM that this product cannot run. Any other skipped test is no pass.
      accept_required:
        type: raw
        description:
          - Whether each node that joins from now on is held until it passes. C(site.yml) applies it too.
          - The cluster remembers it, so unset it stays as it is.
          - Nodes that are there already are left alone. Between runs, an admission policy keeps the labels that open
            a node off a new one.
      accept_dcgm_level:
        type: raw
        description: The level of C(dcgmi diag), from 1 to 4. By default it is 2, and 3 for a quarantined node.
      accept_dcgm_privileged:
        type: raw
        default: false
        description: Whether DCGM's container is privileged. Otherwise it runs as root with C(SYS_ADMIN).
      accept_dcgm_image:
        type: raw
        default: nvcr.io/nvidia/cloud-native/dcgm:4.6.0-1-ubuntu24.04
        description: An image with C(dcgmi) of DCGM 3 or 4. C(tenant_image_registry) replaces C(nvcr.io).
      accept_nccl_image:
        type: raw
        default: ghcr.io/coreweave/nccl-tests:12.9.1-devel-ubuntu22.04-nccl2.30.4-1-2eedd7c
        description:
          - An image with C(all_reduce_perf) and, for RDMA, C(ib_write_bw) and C(ibv_devices).
          - C(tenant_image_registry) replaces C(ghcr.io).
      accept_image_pull_secrets:
        type: raw
        description: The names of pull Secrets that you keep in the namespace C(gpufleet-acceptance).
      accept_timeout:
        type: raw
        default: 3600
        description: The seconds that one test may take, which includes pulling its image.
      accept_output_dir:
        type: raw
        default: acceptance-reports
        description: The folder of the table, C(junit.xml) and the logs, relative to where the playbook was started.
      tenant_host_kubeconfig: *host_kubeconfig
      tenant_host_context: *host_context
      tenant_cleaning_package: *cleaning_package
      tenant_timeout: *timeout
  backup:
    short_description: Back up tenants and the site's own state to an S3 store
    description:
      - The playbook C(gpufleet.tenancy.backup) calls it. Set these variables for the group C(tenants) or C(all).
      - C(tenant_name) or C(--limit) chooses tenants. C(tenant_timeout) bounds the time for each.
      - Every run also saves the site's state. A paused tenant stays paused while a temporary pod reads its data.
    options:
      backup_url:
        description: The folder for the backups, as in C(s3://BUCKET/FOLDER). The bucket must exist. Sites may share one.
        type: str
      backup_options:
        description:
          - A mapping that says how to reach the store. Nothing is taken from this machine's own AWS settings.
          - C(access_key_id) and C(secret_access_key) are required, and C(session_token) may go with them.
          - C(url) is the server, unless that is Amazon's. C(region) is C(us-east-1) by default.
          - C(ca_cert) is a private authority, as PEM or as a file's path.
          - C(force_path_style) puts the bucket in the path and not in the host name. It is the default with C(url).
          - C(server_side_encryption) (C(AES256) or C(aws:kms)) and C(kms_key_id) are for buckets that demand them.
        type: raw
      backup_passphrase:
        description:
          - Encrypts all of a backup but its manifest. It needs 16 characters or more.
          - Nothing can be restored without it, so keep a copy outside the cluster.
          - After a change, earlier backups need the earlier passphrase, and are no longer pruned.
        type: raw
      backup_keep:
        description:
          - How many good backups to keep, of each tenant and of the site's state.

          - Older ones are deleted only after a good backup. Those of an offboarded tenant are never deleted, even if
            its name is used again, and neither are those of another host.
        type: raw
        default: 14
      backup_parallel:
        description: How many backups are made at once, from 1 to 32. Each needs room for its snapshot in C(TMPDIR).
        type: raw
        default: 4
  restore:
    short_description: Bring back one tenant, or the whole site, from backups
    description:
      - The playbook C(gpufleet.tenancy.restore) calls it. It reads the C(backup_*) variables of the entry point C(backup).
      - C(tenant_name) or C(--limit) chooses tenants, whose data is replaced. Without either, it restores what the site
        lacks, and leaves every tenant that has a cluster as it is.
      - C(tenant_timeout) bounds each step for each tenant.
    options:
      tenant_confirm_restore:
        description:
          - The tenant's name again, or the names of all that C(--limit) chooses.
          - For the whole site, the cluster ID of the host that is restored onto. C(--check) prints it, and needs none.
        type: raw
      restore_from:
        description:
          - V(latest), the default, takes the newest backup. A rerun goes on with the backup that it began with.
          - A time in UTC, such as V(2026-11-30), V(2026-11-30T04:00) or V(20261130-040000), takes the last one up to then.
          - A cluster ID, alone or as C(ID/TIME), says whose backups to use where several hosts share the folder.
          - A backup's URL, as C(backup.yml) prints it, takes just that one.
          - V(upgrade) takes the snapshot of the tenant's unfinished upgrade, and needs no C(backup_url).
          - The URL of an upgrade's snapshot takes that one. It may be C(container:///), C(s3://) with
            C(upgrade_snapshot_options), or C(file:///) on the control machine.
        type: raw
      restore_site_only:
        description:
          - Restore only the site's own Secrets, ConfigMaps and held nodes, and no tenant.
          - Do this on a new host before C(site.yml), which would otherwise make new keys for the identity gateway.
        type: raw
      restore_skip:
        description: The tenants to leave out when the whole site is restored, such as one that has no good backup.
        type: raw
      restore_without_undo:
        description:
          - The tenants whose present data is not saved first, because their database cannot be read.
          - If such a tenant's restore fails, it stays stopped. A SQLite database is kept as C(/data/state.db.aside).
        type: raw
      restore_max_mib:
        description:
          - The largest snapshot to open, in MiB when unpacked. The default is V(1024).
          - The control machine edits it in memory, and needs about five times as much for each tenant at work.
        type: raw
      tenant_abandon_volumes: *abandon_volumes
      tenant_timeout: *timeout
  rotate:
    short_description: Replace a tenant's certificate authority and token keys after a leak
    description:
      - The playbook C(gpufleet.tenancy.rotate_credentials) calls it.
      - Every earlier kubeconfig and service account token then fails, and new kubeconfigs are handed out.
      - With the variables of the entry point C(backup), it ends with a backup that records the revocation.
    options:
      tenant_name:
        type: raw
        description: The tenant. Without it nothing is changed.
      tenant_abandon_nodes:
        type: raw
        description: >-
          A private tenant's machines and Auto Nodes pools that the new keys may cut off. Reinstall such a machine and
          delete its Node, and the next onboarding joins it again.
      tenant_kubeconfig_dir: *kubeconfig_dir
      tenant_timeout: *timeout
  usage:
    short_description: Count each tenant's GPU-hours in a period
    description:
      - The playbook C(gpufleet.tenancy.usage) calls it. Set these variables for the group C(tenants) or C(all).
      - With C(tenant_name), the files have only that tenant.
      - It writes C(usage.csv), C(gaps.csv), C(usage.html), a page and a CSV file for each tenant in C(statements),
        and with rates C(focus.csv). If the gaps are too large, it writes only the page and the gaps.
      - Each run keeps the finished days of its period, and of the last 31, in the cluster.
    options:
      usage_prometheus_url:
        type: raw
        description:
          - The Prometheus that scrapes the host's kube-state-metrics. It is required.
          - An address like C(http://SERVICE.NAMESPACE.svc:9090) is reached through the host's API server, unless a token
            or an authority is set.
      usage_prometheus_token:
        type: raw
        description: A bearer token. It needs an HTTPS address, or one on loopback.
      usage_prometheus_ca_cert:
        type: raw
        description: A private authority, as PEM or as a file's path.
      usage_prometheus_labels:
        type: raw
        description: The labels that the host's series have. Set them where one Prometheus has several clusters' series.
      usage_month:
        type: raw
        description: A month like V(2026-11), in UTC; the last finished one by default. The current one is counted until now.
      usage_from:
        type: raw
        description: In place of a month, the first day, like V(2026-11-01), V(yesterday) or V(today).
      usage_to:
        type: raw
        description: The first day that is not counted; today by default, or tomorrow if O(usage_from) is today.
      usage_max_gap_percent:
        type: raw
        default: 1
        description: How much of the period may be missing before the run fails. A period without any data always fails.
      usage_rates:
        type: raw
        description:
          - The price of a GPU-hour, by model as in C(usage.csv). A model that was used and has no rate is an error.
          - A rate is a number, or a mapping with C(guaranteed), C(borrowed) and, if there are such hours, C(unclassified).
            Whole nodes count as guaranteed.
          - The cost of each tenant, model and kind of hours is rounded half up to two decimals.
      usage_currency:
        type: raw
        default: USD
        description: The ISO 4217 code of the rates' currency.
      usage_provider:
        type: raw
        default: GPU cloud
        description: Your name, for the statements and the FOCUS file.
      usage_machines:
        type: raw
        description:
          - A list of mappings with C(nodes), C(model) and C(gpus), the number in each node. C(nodes) takes ranges.
          - It describes private tenants' machines, and dedicated nodes that neither Prometheus nor the host still knows.
      usage_output_dir:
        type: raw
        description:
          - The folder for the files, relative to where the playbook was started; C(usage-reports/PERIOD) by default.
          - The bills and statements that the last run wrote there are replaced or removed.
