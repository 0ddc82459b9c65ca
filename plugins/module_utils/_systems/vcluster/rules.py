"""Internal: vCluster's rules that Helm does not check. Breaking one leaves a crashing or silently dead cluster."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._core.names import STATE_NAMESPACE
from ..._core.quantity import as_quantity
from ..._kube.client import Kube
from ..._kube.kinds import SECRET, SERVICE
from ..._kube.objects import name_of
from .request import POD_SECURITY_LEVELS, VCluster, minor_version
from .shapes import entries, is_on
from .values import ALWAYS_PULL, API_FLAGS, default_values, tenant_caps, with_user_values
from .workload import control_planes

_LICENSED = (
    "controlPlane.advanced.kubeVip.enabled",
    "controlPlane.backingStore.database.external.enabled",
    "controlPlane.backingStore.etcd.embedded.enabled",
    "controlPlane.coredns.embedded",
    "controlPlane.hostPathMapper.central",
    "controlPlane.standalone.enabled",
    "deletion",
    "experimental.denyProxyRequests",
    "experimental.proxy.customResources",
    "networking.resolveDNS",
    "platform",
    "policies.centralAdmission.mutatingWebhooks",
    "policies.centralAdmission.validatingWebhooks",
    "privateNodes.autoNodes",
    "privateNodes.enabled",
    "privateNodes.vpn.enabled",
    "sleep",
    "snapshots",
    "sync.fromHost.customResources",
    "sync.fromHost.deviceClasses.enabled",
    "sync.toHost.customResources",
    "sync.toHost.namespaces.enabled",
    "sync.toHost.pods.hybridScheduling.enabled",
    "sync.toHost.resourceClaims.enabled",
    "sync.toHost.resourceClaimTemplates.enabled",
)
_STORAGE = [f"controlPlane.{each}.persistence" for each in ("statefulSet", "backingStore.etcd.deploy.statefulSet")]
_FIXED = (
    "privateNodes.enabled",
    "privateNodes.vpn.enabled",
    "privateNodes.vpn.nodeToNode.enabled",
    *(f"sync.toHost.namespaces.{key}" for key in ("enabled", "mappingsOnly", "mappings.byName", "patches")),
    "controlPlane.statefulSet.persistence.dataVolume",
    *(
        f"{storage}.{key}"
        for storage in _STORAGE
        for key in ("volumeClaim.size", "volumeClaim.storageClass", "volumeClaim.accessModes", "volumeClaimTemplates")
    ),
)
_STORES = ("etcd.embedded", "etcd.deploy", "etcd.external", "database.external")
_SYNCED_SECRETS = "sync.fromHost.secrets.mappings.byName"
_SITE_NAMESPACES = (STATE_NAMESPACE, "runai-backend", "vcluster-platform")
SQLITE = "database.embedded"
EMBEDDED_ETCD = "etcd.embedded"
_PASSTHROUGH = "nginx.ingress.kubernetes.io/ssl-passthrough"


def check_values(cluster: VCluster, values: Object) -> None:
    level = dig(values, "policies.podSecurityStandard")
    if level and level not in POD_SECURITY_LEVELS:
        raise Failure(f"policies.podSecurityStandard is {level!r}", f"write one of {', '.join(POD_SECURITY_LEVELS)}.")
    _check_caps_apply(cluster)
    replicas = as_quantity(dig(values, "controlPlane.statefulSet.highAvailability.replicas", 1))
    if replicas and replicas > 1 and store_of(values) == SQLITE:
        raise Failure(
            "the default SQLite store takes one control-plane replica",
            "set controlPlane.backingStore.etcd.deploy.enabled, or lower the replicas.",
        )
    if bool(dig(values, "privateNodes.enabled")) != (cluster.isolation == "private"):
        raise Failure(
            f"privateNodes.enabled contradicts isolation {cluster.isolation}", "remove it and set the isolation."
        )
    if dig(values, "exportKubeConfig.insecure"):
        raise Failure(
            "exportKubeConfig.insecure turns off certificate checks", "remove it and expose with TLS passthrough."
        )
    passthrough = dig(values, "controlPlane.ingress.annotations", {}).get(_PASSTHROUGH, "true")
    if cluster.expose.type == "ingress" and str(passthrough).lower() != "true":
        raise Failure(
            "an Ingress that ends TLS drops the client's certificate and shows another CA's",
            f"leave {_PASSTHROUGH} on, or choose another type of exposure.",
        )


def _check_caps_apply(cluster: VCluster) -> None:
    asked = [key for key, cap in cluster.quota.items() if cap is not None and cluster.isolation != "private"]
    if lifted := [key for key in asked if key not in tenant_caps(cluster)]:
        raise Failure(
            f"policies.resourceQuota in the Helm values would lift the quota's cap on {', '.join(lifted)}",
            "set each cap in the quota alone, and leave the chart's quota enabled.",
        )


def check_licence(kube: Kube, cluster: VCluster, values: Object) -> None:
    features = list(licensed_features(values))
    name, namespace = licence_secret_of(cluster, values)
    if features and not cluster.gets_licence and not kube.get(SECRET, name, namespace):
        raise Failure(
            f"{', '.join(features)} needs a vCluster Platform licence, and there is no Secret {namespace}/{name}",
            "create it with the Platform's access key (the role does, given tenant_licence), or turn the feature off.",
        )


def licence_secret_of(cluster: VCluster, values: Object) -> tuple[str, str]:
    """Return the name and the namespace of the Secret in which vCluster looks for its licence."""
    name = dig(values, "platform.apiKey.secretName") or "vcluster-platform-api-key"
    return name, dig(values, "platform.apiKey.namespace") or cluster.namespace


def check_image_flags(cluster: VCluster) -> None:
    """Refuse values that would let a cluster which must pull its images start them from a node's cache."""
    flags = dig(with_user_values(default_values(cluster, "", ""), cluster.values), API_FLAGS)
    naming = [flag for flag in flags if ALWAYS_PULL in str(flag)] if isinstance(flags, list) else []
    if cluster.always_pulls and not (naming and all(str(flag).startswith("--enable-") for flag in naming)):
        raise Failure(
            f"tenant_values turns {ALWAYS_PULL} off in {API_FLAGS}, which lets it start other tenants' images from a "
            "node's cache",
            "remove that.",
        )


def check_synced_secrets(cluster: VCluster) -> None:
    """Refuse values that would copy the site's credentials into the cluster."""
    licence, licence_namespace = licence_secret_of(cluster, cluster.values)
    for source in entries(cluster.values, _SYNCED_SECRETS) if is_on(cluster.values, "sync.fromHost.secrets") else ():
        # vCluster reads a missing namespace as its own, and a missing name as every Secret.
        namespace, __, name = str(source).partition("/")
        is_beside_licence = (namespace or cluster.namespace) in (cluster.namespace, licence_namespace)
        if namespace in _SITE_NAMESPACES or (is_beside_licence and name in ("", "*", licence)):
            raise Failure(
                f"{_SYNCED_SECRETS} in tenant_values has {source!r}, which would copy the site's credentials into its "
                "cluster",
                "name single Secrets that are meant for it, in another namespace.",
            )


def check_namespace_is_free(kube: Kube, cluster: VCluster) -> None:
    others = [name_of(item) for item in control_planes(kube, cluster.namespace) if name_of(item) != cluster.name]
    if others:
        raise Failure(f"namespace {cluster.namespace} holds vCluster {others[0]} and can hold one", "choose another.")
    if kube.get(SERVICE, "loft", cluster.namespace):
        raise Failure(f"namespace {cluster.namespace} holds vCluster Platform", "choose another.")


def check_fixed_settings(installed: Object, wanted: Object) -> None:
    """Refuse to change a setting that is fixed at creation. Both arguments include the chart's defaults."""
    fix = "restore it, or delete the cluster and create it again"
    for path in _FIXED:
        before, after = (dig(values, path) or None for values in (installed, wanted))
        if before != after and (as_quantity(before) is None or as_quantity(before) != as_quantity(after)):
            raise Failure(f"{path} is fixed at creation and would change from {before} to {after}", f"{fix}.")
    for path in (f"{storage}.volumeClaim.enabled" for storage in _STORAGE):
        was_off, is_off = (str(dig(values, path)).lower() == "false" for values in (installed, wanted))
        if was_off != is_off:
            raise Failure(f"{path} is fixed at creation, since a change would lose the data", f"{fix}.")
    before, after = store_of(installed), store_of(wanted)
    is_migration = after == "etcd.embedded" and (
        before == SQLITE
        or (before == "etcd.deploy" and dig(wanted, "controlPlane.backingStore.etcd.embedded.migrateFromDeployedEtcd"))
    )
    if before != after and not is_migration:
        raise Failure(f"controlPlane.backingStore would change from {before} to {after} and lose the data", f"{fix}.")


def check_version_step(what: str, installed: str, wanted: str) -> None:
    (major, minor), target = minor_version(installed), minor_version(wanted)
    if target < (major, minor):
        raise Failure(f"{what} cannot go back from {installed} to {wanted}", f"ask for {installed} or later.")
    if target > (major, minor + 1):
        raise Failure(
            f"{what} moves one minor version at a time, not {installed} to {wanted}",
            f"go to {major}.{minor + 1} first.",
        )


def has_store_of_its_own(values: Object) -> bool:
    """Say whether the tenant's objects are kept under the control plane's /data."""
    return store_of(values) in (SQLITE, EMBEDDED_ETCD)


def store_of(values: Object) -> str:
    return next((store for store in _STORES if dig(values, f"controlPlane.backingStore.{store}.enabled")), SQLITE)


def licensed_features(values: Object) -> Iterator[str]:
    yield from (path for path in _LICENSED if dig(values, path))
    for direction in ("toHost", "fromHost"):
        synced = dig(values, f"sync.{direction}")
        for resource, settings in synced.items() if isinstance(synced, Mapping) else ():
            if dig(settings, "patches"):
                yield f"sync.{direction}.{resource}.patches"
