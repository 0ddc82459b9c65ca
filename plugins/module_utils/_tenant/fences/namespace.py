"""Internal: a tenant's host namespace, whose labels and annotations turn the admission policy on and tune it."""

from __future__ import annotations

from functools import partial

from ..._core.data import Object, dig
from ..._core.errors import Failure, shown
from ..._core.input import names, one_of, seconds, switch
from ..._core.names import DOMAIN, OURS, SETTING, TENANT_LABEL, check_dns_name, check_label_key
from ..._core.run import Run, Subject
from ..._kube.client import Kube
from ..._kube.ensure import ensure_applied, ensure_patched, metadata_patch
from ..._kube.kinds import NAMESPACE, PRIORITY_CLASS
from ..._kube.objects import is_terminating, labels_of, name_of
from ..._state.claim import Claim, Claims
from ..._systems.vcluster.removal import belongs_to
from ..._systems.vcluster.request import OWNER_LABEL, POD_SECURITY_LEVELS
from ..._systems.vcluster.values import CONTROL_PLANE_CLASS, hosts_image
from ..checks import ADMITTED
from ..input.gpus import limit_of
from ..input.tenant import Tenant
from ..job import Offboarding, Onboarding
from ..layer import Evidence, Layer
from .gpu_fractions import allows_fractions, with_fractions_decided
from .rdma import check_closing, effects_of_closing, must_disable_mofed, stays_open
from .rules.rdma import MAY_USE, MUST_DISABLE

_OF_OWN_SCHEDULER = (f"{SETTING}scheduler", f"{SETTING}nodes")


def is_tenants(namespace: Object | None, name: str, *, is_claimed: bool) -> bool:
    """Say whether the namespace is this tenant's. One that vcluster_tenant made counts only if there is a claim."""
    return belongs_to(namespace, name) if is_claimed else labels_of(namespace).get(TENANT_LABEL) == name


def syncs_volumes(tenant: Tenant) -> bool:
    """Say whether the tenant makes PersistentVolumes of its own, which only a trusted one may."""
    return dig(tenant.cluster.values, "sync.toHost.persistentVolumes.enabled") is True


def _ensure_namespace(kube: Kube, run: Run, tenant: Tenant) -> None:
    spec = tenant.spec
    # The API server gives this class to every pod that names none.
    default = [name_of(each) for each in kube.find(PRIORITY_CLASS) if each.get("globalDefault")][:1]
    settings = {
        "isolation": spec.isolation,
        "gpu-fractions": str(allows_fractions(spec)).lower(),
        MAY_USE: str(stays_open(kube, tenant)).lower(),
        MUST_DISABLE: str(must_disable_mofed(kube, tenant)).lower(),
        "max-grace-seconds": str(spec.max_grace_seconds),
        "max-pod-cpu": spec.max_pod_cpu,
        "max-pod-memory": spec.max_pod_memory,
        "syncs-volumes": str(syncs_volumes(tenant)).lower(),
        "priority-classes": ",".join(dict.fromkeys([*spec.priority_classes, *default])),
        "default-priority-class": "".join(default),
        "tolerated-taints": ",".join(spec.tolerated_taints),
        "hosts-image": hosts_image(tenant.cluster),
        **({"scheduler": "own"} if spec.runai else {}),
    }
    # The control plane runs as root, so only the syncer can hold a tenant to "restricted".
    level = "privileged" if spec.pod_security == "privileged" else "baseline"
    metadata = {
        "labels": {
            **OURS,
            TENANT_LABEL: tenant.name,
            OWNER_LABEL: tenant.name,
            "pod-security.kubernetes.io/enforce": level,
        },
        "annotations": {SETTING + name: value for name, value in settings.items()},
    }
    with run.noting(effects_of_closing):
        ensure_applied(kube, run, NAMESPACE, NAMESPACE.new(tenant.namespace, metadata=metadata))
    if not spec.runai:
        # An apply leaves what somebody else has set, and these would lift the rules on its queue.
        plan = partial(metadata_patch, section="annotations", wanted=dict.fromkeys(_OF_OWN_SCHEDULER))
        ensure_patched(kube, run, NAMESPACE, tenant.namespace, plan)


def allow_bound_pods(kube: Kube, run: Run, tenant: Tenant) -> None:
    """Name the nodes on which a tenant's own scheduler may put pods. Admission cannot read a node's labels."""
    if not tenant.spec.runai:
        return
    wanted = {SETTING + "nodes": ",".join(sorted(tenant.spec.nodes))}
    subject = Subject(NAMESPACE.name, tenant.namespace, f"the nodes that admit tenant {tenant.name}'s pods")
    plan = partial(metadata_patch, section="annotations", wanted=wanted)
    ensure_patched(kube, run, NAMESPACE, tenant.namespace, plan, subject)


def _taint_key(what: str, key: str) -> str:
    if key.startswith(f"{DOMAIN}/"):
        raise Failure(f"{what} has {shown(key)}, which would open other tenants' nodes", "remove it.")
    return check_label_key(what, key)


def _priority_class(what: str, name: str) -> str:
    if name == CONTROL_PLANE_CLASS:
        raise Failure(f"{what} has {name}, with which the tenant's pods would escape tenant_quota", "remove it.")
    return check_dns_name(what, name)


class Namespace(Layer):
    variables = {
        "gpu_fractions": switch,
        "max_grace_seconds": seconds,
        "max_pod_cpu": limit_of("cpu"),
        "max_pod_memory": limit_of("memory"),
        "priority_classes": names(_priority_class),
        "tolerated_taints": names(_taint_key),
        "pod_security": one_of(*POD_SECURITY_LEVELS),
    }
    audit = ADMITTED

    def check(self, job: Onboarding) -> None:
        may_refuse = not job.record.is_revoking and not job.paused_by
        job.tenant = with_fractions_decided(job.kube, job.tenant, may_refuse=may_refuse)

    def check_claim(self, job: Onboarding, granted: Claim, claims: Claims) -> None:
        namespace, live = job.tenant.namespace, job.kube.get(NAMESPACE, job.tenant.namespace)
        if live and is_terminating(live):
            raise Failure(f"namespace {namespace} is being deleted", "wait until it is gone and run again.")
        if live and not is_tenants(live, job.name, is_claimed=job.name in claims) and not job.tenant.cluster.adopt:
            raise Failure(
                f"namespace {namespace} exists and is not a tenant's",
                "choose another name, or set tenant_adopt: true to take it over. Offboarding will then delete it.",
            )
        check_closing(job, live)

    def ensure(self, job: Onboarding) -> None:
        _ensure_namespace(job.kube, job.run, job.tenant)

    def remove(self, job: Offboarding) -> None:
        """Warn of a namespace that is not ours and so stays. Ours was deleted with the cluster."""
        if job.namespace and not job.owns_namespace:
            job.run.warn(f"Namespace {job.request.namespace} is not labelled as a tenant's, and stays.")

    def evidence(self, job: Onboarding) -> Evidence:
        return {ADMITTED: f"Namespace {job.tenant.namespace} has the labels and settings that admission reads."}
