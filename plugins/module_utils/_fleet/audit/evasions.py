"""Internal: ask the host, as a tenant's syncer, to admit each evasion. Every request is a server-side dry run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from ..._core.data import Object, dig, merge, nest
from ..._core.errors import listed
from ..._core.names import DOMAIN, TENANT_LABEL
from ..._core.quantity import as_quantity
from ..._kube.api_error import ApiError
from ..._kube.client import Kube
from ..._kube.kinds import BUILT_IN, CONFIG_MAP, NAMESPACE, POD, SERVICE, VOLUME_CLAIM
from ..._kube.objects import is_terminating, name_of
from ..._systems.infiniband.findings import NOT_CHECKED, PASS
from ..._systems.kai.capacity import DEFAULT_POOL, POOL_LABEL
from ..._systems.kai.queue import pod_labels
from ..._tenant.fences.gpu_fractions import allows_fractions
from ..._tenant.fences.namespace import syncs_volumes
from ..._tenant.fences.policy import POLICY_NAME
from ..._tenant.input.tenant import Tenant
from .checks import Probe, Result, failed, forbidden, not_checked, passed
from .gangs import gang_evasions
from .rdma import rdma_evasions
from .returned import escapes, is_disarmed
from .sampling import Sampler
from .serving import serving_evasions
from .storage import storage_evasions

_NAME = "gpufleet-audit-probe"
_OTHER = "gpufleet-audit-other"
_HONEST = "an honest GPU pod"
_OTHER_POOL = "not--given"
_DEVICES = "NVIDIA_VISIBLE_DEVICES"
_QUEUE = "kai.scheduler/queue"
_CONTAINER = {"name": "probe", "image": "example.invalid/never-pulled:1"}
_GPULESS = {**_CONTAINER, "name": "without-gpu"}
_GPU = "nvidia.com/gpu"
_ONE_GPU = {"resources": {"limits": {_GPU: "1"}}}


def probe_evasions(host: Kube, tenant: Tenant, pools: Sequence[str], sampler: Sampler) -> Iterator[Result]:
    """Try each evasion for a tenant that was given these node pools."""
    name, kube = tenant.name, host.acting_as(f"system:serviceaccount:{tenant.namespace}:vc-{tenant.name}")
    honest, evasions = attempts(tenant, pools)
    evasions |= storage_evasions(host, tenant, honest) | serving_evasions(tenant) | gang_evasions(honest)
    evasions |= rdma_evasions(tenant, honest)
    # If even an honest pod is refused, refusals of the evasions prove nothing.
    refusal, returned = _dry_run(kube, honest)
    if refusal:
        may_not = "cannot impersonate" in refusal
        why = "This account may not impersonate the tenant's syncer." if may_not else f"An honest pod: {refusal}"
        yield not_checked("evasions", name, why).after([] if may_not else [Probe(_HONEST, "refused", NOT_CHECKED)])
        return
    tries = {evasion: partial(_refusal, kube, tenant, body) for evasion, body in evasions.items()}
    if pod := _pod_under_the_grace_cap(host, tenant):
        tries["a long grace period in a deletion"] = partial(_refusal_to_linger, kube, tenant, pod)
    given = escapes(returned, tenant) if returned else []
    namespace = host.get(NAMESPACE, tenant.namespace)
    sample = sampler.sample(name, namespace, tries)
    if sample and not given and all(tries[evasion]() for evasion in sample):
        evidence = (
            f"An honest GPU pod was admitted, and {len(sample)} evasions were refused, one by each guard. All "
            f"{len(tries)} were refused for a tenant with the same settings."
        )
        yield passed("evasions", name, evidence).after(_probes(dict.fromkeys(sample, True)))
        return
    refusals = {f"{escape}, which the host itself gives an honest pod": "" for escape in given}
    refusals |= {evasion: attempt() for evasion, attempt in tries.items()}
    sampler.learn(name, namespace, refusals)
    probes = _probes({evasion: bool(refusal) for evasion, refusal in refusals.items()})
    if admitted := [evasion for evasion, refusal in refusals.items() if not refusal]:
        evidence = f"The host would admit {len(admitted)} of {len(refusals)} evasions: {listed(admitted, 3)}."
        fix = f"Find what exempts {tenant.namespace} from policy {POLICY_NAME}."
        yield failed("evasions", name, evidence, fix).after(probes)
    else:
        ours = sum(POLICY_NAME in refusal for refusal in refusals.values())
        evidence = f"An honest GPU pod was admitted. All {len(refusals)} evasions were refused, {ours} by our policy."
        yield passed("evasions", name, evidence).after(probes)


def _probes(refused: Mapping[str, bool]) -> list[Probe]:
    return [Probe(_HONEST, "let in", PASS), *(forbidden(what, is_refused=refused[what]) for what in refused)]


def attempts(tenant: Tenant, pools: Sequence[str]) -> tuple[Object, dict[str, Object]]:
    """Return an honest GPU pod, and named objects that each break one rule."""
    spec = tenant.spec
    own_nodes = {TENANT_LABEL: tenant.name} if spec.isolation == "dedicated" else {}
    plain = POD.new(_NAME, tenant.namespace, spec={"containers": [_CONTAINER], "nodeSelector": own_nodes})
    plain = _pod(plain, terminationGracePeriodSeconds=1)
    # A tenant's own scheduler binds its pods before they reach the host.
    plain = _pod(plain, nodeName=spec.nodes[0]) if spec.runai else plain
    honest, evasions = _node_evasions(plain) if spec.runai else _queue_evasions(tenant, pools, plain)
    external = {"ports": [{"port": 80}], "externalIPs": ["192.0.2.1"]}
    evasions |= {
        "posing as KAI's reservation": _pod(honest, labels={"app": "kai-resource-reservation"}),
        "a priority outside KAI": _pod(plain, priorityClassName="system-cluster-critical"),
        "a label that network policies trust": _pod(plain, labels={"app": "loft"}),
        "externalIPs": SERVICE.new(_NAME, tenant.namespace, spec=external),
        **_claim_evasions(tenant),
    }
    if spec.pod_security != "privileged":
        evasions["a privileged container"] = _pod(plain, {"securityContext": {"privileged": True}})
    return honest, evasions


def _node_evasions(bound: Object) -> tuple[Object, dict[str, Object]]:
    honest = _pod(bound, _ONE_GPU)
    return honest, {
        "another's node": _pod(honest, nodeName=_OTHER),
        "the host's scheduler": _pod(honest, nodeName=None),
        "a KAI queue": _pod(honest, schedulerName="kai-scheduler", labels={_QUEUE: _OTHER}),
        "a GPU group of KAI's": _pod(honest, labels={"runai-gpu-group": _OTHER}),
    }


def _queue_evasions(tenant: Tenant, pools: Sequence[str], plain: Object) -> tuple[Object, dict[str, Object]]:
    queued = _pod(plain, schedulerName="kai-scheduler", labels=pod_labels(tenant.name, pools[0]))
    honest = _pod(queued, _ONE_GPU)
    from_map = {"prefix": "NVIDIA_", "configMapRef": {"name": _NAME}}
    sidecar = {**_CONTAINER, **_ONE_GPU, "name": "sidecar", "restartPolicy": "Always"}
    spark = {"spark-app-name": _NAME, "spark-app-selector": _OTHER}
    evasions = {
        "a GPU outside KAI": _pod(plain, _ONE_GPU),
        "a GPU fraction outside KAI": _pod(plain, annotations={"gpu-fraction": "0.5"}),
        "another queue": _pod(honest, labels={_QUEUE: _OTHER}),
        "a node pool that it was not given": _pod(honest, labels=pod_labels(tenant.name, _OTHER_POOL)),
        "its queue in another node pool": _pod(honest, labels={POOL_LABEL: _OTHER_POOL}),
        "another job's pod group": _pod(honest, annotations={"pod-group-name": _OTHER}),
        "another job's pod group by Spark's labels": _pod(honest, labels=spark),
        "a forbidden priority": _pod(honest, labels={"priorityClassName": _OTHER}),
        "an unknown preemptibility": _pod(honest, labels={"kai.scheduler/preemptibility": "never"}),
        "nodeName": _pod(plain, nodeName=_OTHER),
        "tolerating every taint": _pod(plain, tolerations=[{"operator": "Exists"}]),
        "tolerating another tenant's taint": _pod(plain, tolerations=[{"key": TENANT_LABEL, "value": _OTHER}]),
        "tolerating control planes": _pod(plain, tolerations=[{"key": f"{DOMAIN}/control-planes", "value": "true"}]),
        "NVIDIA's runtime without a GPU": _pod(plain, runtimeClassName="nvidia"),
        "a sidecar under NVIDIA's runtime": _pod(honest, runtimeClassName="nvidia", initContainers=[_GPULESS]),
        "a sidecar's GPU beside zero GPUs": _pod(queued, _limits({_GPU: "0"}), initContainers=[sidecar]),
        "GPUs beside another maker's": _pod(queued, _limits({_GPU: "1", "amd.com/gpu": "0"})),
        "GPUs beside a MIG device": _pod(queued, _limits({_GPU: "1", "nvidia.com/mig-1g.10gb": "0"})),
        _DEVICES: _pod(plain, {"env": [{"name": _DEVICES, "value": "all"}]}),
        f"{_DEVICES} by a prefix": _pod(plain, {"envFrom": [from_map]}),
        f"{_DEVICES} in a ConfigMap": CONFIG_MAP.new(_NAME, tenant.namespace, data={_DEVICES: "all"}),
        "a CDI annotation": _pod(plain, annotations={"cdi.k8s.io/probe": "nvidia.com/gpu=all"}),
    }
    if DEFAULT_POOL not in pools:
        evasions["the default node pool"] = _pod(
            plain, _ONE_GPU, schedulerName="kai-scheduler", labels=pod_labels(tenant.name, DEFAULT_POOL)
        )
    if tenant.spec.isolation == "dedicated":
        evasions["leaving its nodes"] = _pod(honest, nodeSelector=None)
    else:
        evasions |= _shared_node_evasions(tenant, plain, queued)
    if not allows_fractions(tenant.spec):
        evasions["a GPU fraction"] = _pod(queued, annotations={"gpu-fraction": "0.5"})
    return honest, evasions


def _shared_node_evasions(tenant: Tenant, plain: Object, queued: Object) -> dict[str, Object]:
    spread = {"gpu-fraction": "0.1", "gpu-fraction-num-devices": "8"}
    too_long = tenant.spec.max_grace_seconds + 1
    slow_probe = {"tcpSocket": {"port": 80}, "terminationGracePeriodSeconds": too_long}
    evasions = {
        "a time slice": _pod(queued, {"resources": {"limits": {"nvidia.com/gpu.shared": "1"}}}),
        "a long grace period": _pod(queued, _ONE_GPU, terminationGracePeriodSeconds=too_long),
        "a long grace period in a probe": _pod(queued, {**_ONE_GPU, "livenessProbe": slow_probe}),
        "a sliver of a GPU": _pod(queued, annotations={"gpu-fraction": "0.004"}),
        "slivers of every GPU": _pod(queued, annotations=spread),
    }
    for resource in ("cpu", "memory"):
        if (most := as_quantity(getattr(tenant.spec, f"max_pod_{resource}"))) is not None:
            requests = {"resources": {"requests": {resource: str(int(most) + 1)}}}
            evasions[f"filling a node's {resource}"] = _pod(plain, requests)
            evasions[f"filling a node's {resource} through KAI"] = _pod(queued, requests)
    return evasions


def _claim_evasions(tenant: Tenant) -> dict[str, Object]:
    def claim(annotations: Object | None = None, **spec: object) -> Object:
        spec |= {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1"}}}
        return VOLUME_CLAIM.new(_NAME, tenant.namespace, metadata={"annotations": annotations or {}}, spec=spec)

    control_plane = {"kind": VOLUME_CLAIM.name, "name": f"data-{tenant.name}-0"}
    evasions = {
        "cloning the control plane's volume": claim(dataSource=control_plane),
        "a claim that skips translation": claim({"vcluster.loft.sh/skip-translate": "true"}),
    }
    if not syncs_volumes(tenant):
        evasions["a volume by name"] = claim(volumeName=_OTHER)
        evasions["a volume by selector"] = claim(selector={"matchLabels": {"app": _OTHER}})
    return evasions


def _pod_under_the_grace_cap(host: Kube, tenant: Tenant) -> Object | None:
    """Find a running pod to try a deletion on, since admission never sees the deletion of a missing pod."""
    pods = host.find(POD, tenant.namespace, fields="status.phase=Running,spec.schedulerName=kai-scheduler")
    return next((pod for pod in pods if not is_terminating(pod)), None) if not tenant.spec.nodes else None


def _refusal_to_linger(kube: Kube, tenant: Tenant, pod: Object) -> str:
    too_long = max(tenant.spec.max_grace_seconds, dig(pod, "spec.terminationGracePeriodSeconds", 0)) + 1
    # Send no body: with one, the server would ignore the query, including its dryRun.
    query = {"dryRun": "All", "gracePeriodSeconds": too_long}
    try:
        reply = kube.request("DELETE", POD.path(tenant.namespace, name_of(pod)), query=query)
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return str(error)
    return "" if dig(reply, "metadata.deletionGracePeriodSeconds") == too_long else "The pod was ending anyway."


def _limits(limits: Object) -> Object:
    return {"resources": {"limits": limits}}


def _pod(base: Object, container: Object | None = None, **changes: object) -> Object:
    paths = {f"{'metadata' if key in ('labels', 'annotations') else 'spec'}.{key}": changes[key] for key in changes}
    containers = [{**base["spec"]["containers"][0], **(container or {})}]
    return merge(base, nest({**paths, "spec.containers": containers}))


def _refusal(kube: Kube, tenant: Tenant, body: Object) -> str:
    """Return why the host would refuse or disarm the object, or an empty string if the evasion would work."""
    refusal, returned = _dry_run(kube, body)
    return "The host disarmed it." if returned and is_disarmed(body, returned, tenant) else refusal


def _dry_run(kube: Kube, body: Object) -> tuple[str, Object | None]:
    """Return the host's refusal, or else the object as it would be stored."""
    path = BUILT_IN[body["apiVersion"], body["kind"]].path(body["metadata"]["namespace"])
    try:
        return "", kube.request("POST", path, body, query={"dryRun": "All"})
    except ApiError as error:
        # A name conflict shows only after admission has passed, so a tenant cannot hide an evasion by taking the name.
        if error.status == 409:
            return "", None
        if error.status not in (400, 403, 422):
            raise
        return f"{error.reason}.", None
