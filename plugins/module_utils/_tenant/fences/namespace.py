"""Internal: a tenant's host namespace, whose labels and annotations turn the admission policy on and tune it."""

from __future__ import annotations

from functools import partial

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._core.names import OURS, SETTING, TENANT_LABEL
from ..._core.run import Run, Subject
from ..._kube.client import Kube
from ..._kube.ensure import ensure_applied, ensure_patched, metadata_patch
from ..._kube.kinds import NAMESPACE, PRIORITY_CLASS
from ..._kube.objects import is_terminating, labels_of, name_of
from ..._systems.vcluster.removal import belongs_to
from ..._systems.vcluster.request import OWNER_LABEL
from ..._systems.vcluster.values import hosts_image
from ..input.tenant import Tenant
from .gpu_fractions import allows_fractions


def is_tenants(namespace: Object | None, name: str, *, is_claimed: bool) -> bool:
    """Without a claim, a namespace that vcluster_tenant made by itself is not a tenant's."""
    return belongs_to(namespace, name) if is_claimed else labels_of(namespace).get(TENANT_LABEL) == name


def check_namespace(kube: Kube, tenant: Tenant, *, is_claimed: bool) -> None:
    live = kube.get(NAMESPACE, tenant.namespace)
    if live and is_terminating(live):
        raise Failure(f"namespace {tenant.namespace} is being deleted", "wait until it is gone and run again.")
    if live and not is_tenants(live, tenant.name, is_claimed=is_claimed) and not tenant.cluster.adopt:
        raise Failure(
            f"namespace {tenant.namespace} exists and is not a tenant's",
            "choose another name, or set tenant_adopt: true to take it over. Offboarding will then delete it.",
        )


def syncs_volumes(tenant: Tenant) -> bool:
    """Say whether the tenant makes PersistentVolumes of its own, which only a trusted one may."""
    return dig(tenant.cluster.values, "sync.toHost.persistentVolumes.enabled") is True


def ensure_tenant_namespace(kube: Kube, run: Run, tenant: Tenant) -> None:
    spec = tenant.spec
    # The API server gives this class to every pod that names none.
    default = [name_of(each) for each in kube.find(PRIORITY_CLASS) if each.get("globalDefault")][:1]
    settings = {
        "isolation": spec["isolation"],
        "gpu-fractions": str(allows_fractions(spec)).lower(),
        "max-grace-seconds": str(spec["max_grace_seconds"]),
        "max-pod-cpu": spec["max_pod_cpu"],
        "max-pod-memory": spec["max_pod_memory"],
        "syncs-volumes": str(syncs_volumes(tenant)).lower(),
        "priority-classes": ",".join(dict.fromkeys([*spec["priority_classes"], *default])),
        "default-priority-class": "".join(default),
        "tolerated-taints": ",".join(spec["tolerated_taints"]),
        "hosts-image": hosts_image(tenant.cluster),
        **({"scheduler": "own"} if spec["runai"] else {}),
    }
    # The control plane runs as root, so only the syncer can hold a tenant to "restricted".
    level = "privileged" if spec["pod_security"] == "privileged" else "baseline"
    metadata = {
        "labels": {
            **OURS,
            TENANT_LABEL: tenant.name,
            OWNER_LABEL: tenant.name,
            "pod-security.kubernetes.io/enforce": level,
        },
        "annotations": {SETTING + name: value for name, value in settings.items()},
    }
    ensure_applied(kube, run, NAMESPACE, NAMESPACE.new(tenant.namespace, metadata=metadata))


def allow_bound_pods(kube: Kube, run: Run, tenant: Tenant) -> None:
    """Name the nodes on which a tenant's own scheduler may put pods. Admission cannot read a node's labels."""
    if not tenant.spec["runai"]:
        return
    wanted = {SETTING + "nodes": ",".join(sorted(tenant.spec["nodes"]))}
    subject = Subject(NAMESPACE.name, tenant.namespace, f"the nodes that admit tenant {tenant.name}'s pods")
    plan = partial(metadata_patch, section="annotations", wanted=wanted)
    ensure_patched(kube, run, NAMESPACE, tenant.namespace, plan, subject)
