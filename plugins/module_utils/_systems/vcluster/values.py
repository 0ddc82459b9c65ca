"""Internal: the Helm values of a tenant cluster: safe defaults, under the user's own."""

from __future__ import annotations

from ..._core.data import Object, dig, merge, nest
from ..._core.names import CONTROL_PLANES, SHARED_LABEL, TENANT_LABEL, host_and_port
from . import oidc
from .request import HOSTS_IMAGE, SERVICE_TYPES, VCluster, minor_version

OPENSHIFT_RULE = {"apiGroups": [""], "resources": ["endpoints/restricted"], "verbs": ["create"]}

# The chart's own list leaves out link-local addresses, where clouds serve node credentials.
LINK_LOCAL = "169.254.0.0/16"
NOT_PUBLIC = ["10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", LINK_LOCAL, "172.16.0.0/12", "192.168.0.0/16"]

# The chart merges its own caps, such as 10 CPUs and 20 pods, into any quota, and only a null removes one.
_CHART_QUOTA_KEYS = (
    *(f"{bound}.{resource}" for bound in ("requests", "limits") for resource in ("cpu", "memory", "ephemeral-storage")),
    "requests.storage",
)
# KAI shares out compute, so this only protects the host's API server.
_OBJECT_QUOTA = {
    "count/pods": "5000",
    "count/secrets": "10000",
    "count/configmaps": "10000",
    "count/services": "2000",
    "count/endpoints": "2000",
    "count/persistentvolumeclaims": "1000",
}
_CHART_KEYS = {*_CHART_QUOTA_KEYS, *_OBJECT_QUOTA, "services.nodeports", "services.loadbalancers"}

API_FLAGS = "controlPlane.distro.k8s.apiServer.extraArgs"
ALWAYS_PULL = "AlwaysPullImages"
MUTATES_FROM = (1, 34)
"""The first Kubernetes with MutatingAdmissionPolicy as a beta. It needs the flags below until 1.36."""
MUTATING_FLAGS = (
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
)
CLASS_SYNC = "sync.fromHost.storageClasses"
CHART_QUOTA = "policies.resourceQuota.quota"
CONTROL_PLANE_CLASS = "gpufleet-control-plane"
"""The PriorityClass by which a quota tells a control plane's pods from the tenant's."""
SCOPED_KEYS = {"pods", "count/pods", "cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"}
"""The caps that a control plane's pods count against, and that Kubernetes can limit to some pods."""

# Where a user's list adds to ours instead of replacing it.
_ADDITIVE = (
    API_FLAGS,
    "controlPlane.proxy.extraSANs",
    "controlPlane.statefulSet.persistence.addVolumes",
    "controlPlane.statefulSet.persistence.addVolumeMounts",
    "controlPlane.statefulSet.scheduling.tolerations",
    "controlPlane.backingStore.etcd.deploy.statefulSet.scheduling.tolerations",
    "exportKubeConfig.additionalSecrets",
    "policies.networkPolicy.workload.publicEgress.except",
    "rbac.role.extraRules",
    "sync.toHost.pods.enforceTolerations",
)


def default_values(cluster: VCluster, host: str, kubernetes_version: str) -> Object:
    """Return our Helm values, without the user's. `host` is the name or address for clients, if known in advance."""
    names = [f"{cluster.name}.{cluster.namespace}.svc", host]
    flat: Object = {
        "controlPlane.distro.k8s.image.tag": kubernetes_version,
        "controlPlane.proxy.extraSANs": list(dict.fromkeys(filter(None, names))),
        "policies.networkPolicy.enabled": True,
        "telemetry.enabled": False,
        **_placement(cluster),
        **_exposure(cluster),
        **(_on_private_nodes(cluster, host) if cluster.isolation == "private" else _on_host_nodes(cluster)),
    }
    if cluster.image_registry:
        flat["controlPlane.advanced.defaultImageRegistry"] = cluster.image_registry
    if account := cluster.service_account:
        # Beside the administrator's kubeconfig, which our own work inside the cluster needs.
        export = {"name": account["name"], "namespace": account["namespace"], "clusterRole": account["cluster_role"]}
        flat["exportKubeConfig.additionalSecrets"] = [{"name": token_secret(cluster.name), "serviceAccount": export}]
    if cluster.oidc:
        version = minor_version(kubernetes_version) if kubernetes_version else None
        flat.update(oidc.helm_values(cluster.name, version))
    if cluster.always_pulls:
        flat[API_FLAGS] = [*flat.get(API_FLAGS, []), f"--enable-admission-plugins={ALWAYS_PULL}"]
    if cluster.mutates and kubernetes_version and MUTATES_FROM <= minor_version(kubernetes_version) < (1, 36):
        flat[API_FLAGS] = [*flat.get(API_FLAGS, []), *MUTATING_FLAGS]
    return nest(flat)


def tenant_caps(cluster: VCluster) -> Object:
    """Return the quota's entries that the user's Helm values neither replace nor turn off."""
    if cluster.isolation == "private" or str(dig(cluster.values, "policies.resourceQuota.enabled")).lower() == "false":
        return {}
    overridden = dig(cluster.values, CHART_QUOTA, {})
    return {key: cap for key, cap in cluster.quota.items() if cap is not None and key not in overridden}


def without_caps(defaults: Object, cluster: VCluster) -> Object:
    """Take the tenant's caps out of our values, where every edit would restart the control plane under them."""
    caps = tenant_caps(cluster)
    if not caps:
        return defaults
    scheduling = {"priorityClassName": CONTROL_PLANE_CLASS}
    flat: Object = {f"{path}.scheduling": scheduling for path in _workloads(cluster) if caps.keys() & SCOPED_KEYS}
    # A merge only adds to a mapping, so the entries are first taken away.
    emptied = merge(defaults, nest({**flat, CHART_QUOTA: None}))
    return merge(emptied, nest({CHART_QUOTA: _for_the_chart({**dig(defaults, CHART_QUOTA), **dict.fromkeys(caps)})}))


def token_secret(name: str) -> str:
    return f"{name}-token"


def with_user_values(defaults: Object, values: Object) -> Object:
    combined = {
        path: [*dig(defaults, path), *(item for item in dig(values, path) if item not in dig(defaults, path))]
        for path in _ADDITIVE
        if dig(defaults, path) and isinstance(dig(values, path), list)
    }
    # The version has been read from the user's values, and must be pinned in one place.
    pinned = {"controlPlane.distro.k8s.image.tag": dig(defaults, "controlPlane.distro.k8s.image.tag")}
    if dig(values, "controlPlane.distro.k8s.version"):
        pinned["controlPlane.distro.k8s.version"] = ""
    return merge(merge(defaults, values), nest({**combined, **pinned}))


def hosts_image(cluster: VCluster) -> str:
    """Return the image, without its tag, of the init container that vCluster adds to pods with a subdomain."""
    image = dig(cluster.values, HOSTS_IMAGE, {})
    registry = dig(cluster.values, "controlPlane.advanced.defaultImageRegistry") or cluster.image_registry
    repository = image.get("repository", "library/alpine")
    repository = repository if "/" in repository else f"library/{repository}"
    return f"{registry or image.get('registry', 'mirror.gcr.io')}/{repository}"


def _placement(cluster: VCluster) -> Object:
    """Return values that pin the control plane and its etcd to the selected nodes, tolerating their reserving taint."""
    selector = dict(cluster.control_plane_selector)
    if not selector:
        return {}
    keys = dict.fromkeys([*selector, CONTROL_PLANES])
    tolerations = [{"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in keys]
    scheduling = {"nodeSelector": selector, "tolerations": tolerations}
    return {f"{path}.scheduling": scheduling for path in _workloads(cluster)}


def _workloads(cluster: VCluster) -> list[str]:
    """Return the paths of the values for the control plane and, if the chart deploys one, its etcd."""
    etcd = dig(cluster.values, "controlPlane.backingStore.etcd")
    has_etcd = dig(etcd, "deploy.enabled") or dig(etcd, "embedded.migrateFromDeployedEtcd")
    return ["controlPlane.statefulSet", *(["controlPlane.backingStore.etcd.deploy.statefulSet"] if has_etcd else [])]


def _exposure(cluster: VCluster) -> Object:
    expose = cluster.expose
    flat: Object = {"controlPlane.service.spec.type": SERVICE_TYPES.get(expose.type, "ClusterIP")}
    annotated = {"ingress": "ingress", "tls_route": "tlsRoute", "route": None}.get(expose.type, "service")
    if expose.annotations and annotated:
        flat[f"controlPlane.{annotated}.annotations"] = dict(expose.annotations)
    if expose.type == "node_port" and expose.port:
        flat["controlPlane.service.httpsNodePort"] = expose.port
    elif expose.type in SERVICE_TYPES and expose.port not in (0, 443):
        # Pods reach their own API on 443 whatever port the outside uses.
        flat["controlPlane.service.spec.ports"] = [
            {"name": name, "port": port, "targetPort": 8443, "protocol": "TCP"}
            for name, port in (("https", 443), ("external", expose.port))
        ]
    elif expose.type == "ingress":
        flat["controlPlane.ingress"] = {"enabled": True, "host": expose.host}
        if expose.ingress_class:
            flat["controlPlane.ingress.spec.ingressClassName"] = expose.ingress_class
    elif expose.type == "tls_route":
        flat["controlPlane.tlsRoute"] = {"enabled": True, "host": expose.host, "parentRefs": expose.parent_refs}
    elif expose.type == "route":
        # OpenShift refuses the chart's root user, and assigns a user and group of the namespace to a pod without.
        context = {"runAsUser": None, "runAsGroup": None, "runAsNonRoot": True}
        flat["controlPlane.statefulSet.security.containerSecurityContext"] = context
        flat["rbac.role.extraRules"] = [OPENSHIFT_RULE]
    return flat


def _on_private_nodes(cluster: VCluster, host: str) -> Object:
    flat: Object = {
        "privateNodes.enabled": True,
        "networking": {"podCIDR": "10.244.0.0/16", "serviceCIDR": "10.96.0.0/12"},
    }
    # vCluster finds the address of its own Service, but not that of a router in front.
    if cluster.expose.host and (cluster.expose.port or cluster.expose.type != "node_port"):
        flat["controlPlane.endpoint"] = host_and_port(host, cluster.expose.port or 443)
    return flat


def _on_host_nodes(cluster: VCluster) -> Object:
    flat: Object = {
        # KAI would otherwise group all the tenant's pods under vCluster's Service.
        "experimental.syncSettings.setOwner": False,
        "policies.networkPolicy.workload.publicEgress.except": NOT_PUBLIC,
        "policies.podSecurityStandard": cluster.pod_security,
        # Without a selector, a tenant sees only the nodes that run its pods.
        "sync.fromHost.nodes": {"enabled": True, "clearImageStatus": True},
        "sync.fromHost.runtimeClasses.enabled": True,
        "sync.toHost.podDisruptionBudgets.enabled": True,
        "sync.toHost.pods.useSecretsForSATokens": True,
        **_quota(cluster),
        **cluster.serving.helm_values(),
    }
    # vCluster exits if classes are synced both ways.
    if not dig(cluster.values, "sync.toHost.storageClasses.enabled"):
        flat[f"{CLASS_SYNC}.enabled"] = True
    if cluster.class_label:
        flat[f"{CLASS_SYNC}.selector.matchLabels"] = {cluster.class_label: "true"}
    if cluster.isolation == "dedicated":
        flat["sync.fromHost.nodes.selector.labels"] = {TENANT_LABEL: cluster.name}
        flat["sync.toHost.pods.enforceTolerations"] = [f"{TENANT_LABEL}={cluster.name}:NoSchedule"]
    elif cluster.has_pool:
        flat["sync.fromHost.nodes.selector.labels"] = {SHARED_LABEL: "true"}
    return flat


def _quota(cluster: VCluster) -> Object:
    # The control plane's own Service counts against the quota.
    node_ports = 2 if cluster.expose.type in ("node_port", "load_balancer") else 0
    quota = {
        **dict.fromkeys(_CHART_QUOTA_KEYS),
        **_OBJECT_QUOTA,
        "services.nodeports": str(node_ports),
        "services.loadbalancers": "1" if cluster.expose.type == "load_balancer" else "0",
        **cluster.quota,
    }
    capped = {key for key, cap in {**quota, **dig(cluster.values, CHART_QUOTA, {})}.items() if cap}
    # The chart's default limit of 1 CPU and 512Mi kills GPU work. It stays only where a cap needs one on every pod.
    limits = {name: None for name in ("cpu", "memory", "ephemeral-storage") if f"limits.{name}" not in capped}
    limit_range: Object = {"enabled": True, "default": limits}
    if not capped & {"requests.ephemeral-storage", "limits.ephemeral-storage"}:
        limit_range["defaultRequest"] = {"ephemeral-storage": None}
    return {
        "policies.resourceQuota": {"enabled": True, "quota": _for_the_chart(quota)},
        "policies.limitRange": limit_range,
    }


def _for_the_chart(quota: Object) -> Object:
    """Keep only the nulls that remove one of the chart's own caps. Any other would become a cap of zero."""
    return {key: cap for key, cap in quota.items() if cap is not None or key in _CHART_KEYS}
