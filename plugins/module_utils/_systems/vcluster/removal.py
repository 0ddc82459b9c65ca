"""Internal: delete a tenant cluster, including all that `helm uninstall` leaves behind."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator

from ..._core.data import Object, dig
from ..._core.errors import listed
from ..._core.names import OURS, SYNCED_LABEL, TENANT_LABEL
from ..._core.run import Deadline, Run, Subject
from ..._helm.program import Helm
from ..._helm.release import false_revisions
from ..._kube import kinds
from ..._kube.client import Kube
from ..._kube.ensure import ensure_deleted
from ..._kube.kinds import NAMESPACE, SECRET, Kind
from ..._kube.objects import annotations_of, is_terminating, labels_of, name_of, selector
from ..._kube.wait import Wait, still_there
from .addresses import ENDPOINT_SLICE
from .endpoint import ROUTE
from .install import find_own_release
from .network import own_policies
from .request import OWNER_LABEL, VCluster
from .serving import ENDPOINTS
from .workload import control_planes, pause

# A tenant must not hold up its removal with a long grace period.
_GRACE_SECONDS = 30

_SYNCED_KINDS = (
    kinds.POD,
    kinds.SERVICE,
    kinds.CONFIG_MAP,
    kinds.SECRET,
    kinds.VOLUME_CLAIM,
    kinds.DISRUPTION_BUDGET,
    kinds.INGRESS,
    kinds.NETWORK_POLICY,
    kinds.SERVICE_ACCOUNT,
    ENDPOINTS,
    ENDPOINT_SLICE,
)
_SYNCED_CLUSTER_KINDS = (kinds.PRIORITY_CLASS, kinds.STORAGE_CLASS)


def remove_cluster(kube: Kube, helm: Helm, run: Run, cluster: VCluster, deadline: Deadline) -> None:
    name, namespace = cluster.name, cluster.namespace
    release = find_own_release(kube, cluster)
    # The pods go before their network policies do.
    pause(kube, run, name, namespace, deadline, _GRACE_SECONDS)
    if release and run.change(
        Subject("Helm release", f"{namespace}/{name}"), {"chart": release.chart_version}, None, destroys=True
    ):
        for secret in false_revisions(kube, name, namespace):
            kube.delete(SECRET, secret)
        helm.uninstall(name, namespace, deadline)

    live = kube.get(NAMESPACE, namespace)
    is_alone = all(name_of(item) == name for item in control_planes(kube, namespace))
    owns_namespace = belongs_to(live, name) and is_alone

    def leftovers() -> list[tuple[Kind, Object]]:
        inside = _in_namespace(kube, name, namespace, is_alone) if live and not owns_namespace else ()
        return [*inside, *_outside_namespace(kube, name, namespace)]

    for kind, item in leftovers():
        ensure_deleted(kube, run, kind, item)
    if live and owns_namespace:
        if is_terminating(live):
            run.change(NAMESPACE.subject(namespace), {"phase": "Terminating"}, None)
        ensure_deleted(kube, run, NAMESPACE, live)
    if not run.check_mode:
        waiting = Wait(run, "the cluster's objects to go", deadline, lambda: _held_up_by(kube, namespace))
        if owns_namespace:
            waiting.watch(kube, NAMESPACE, None, still_there, name=namespace)
        waiting.poll(lambda: still_there([item for __, item in leftovers()]))


def belongs_to(namespace: Object | None, name: str) -> bool:
    """Say whether a namespace is this cluster's. Either label will do, so that one removed label is mere drift."""
    return name in (labels_of(namespace).get(OWNER_LABEL), labels_of(namespace).get(TENANT_LABEL))


def warn_of_retained_volumes(kube: Kube, run: Run, namespace: str) -> None:
    # Go by the claims, since a volume is marked as released only a moment after its claim has gone.
    in_use = {dig(claim, "spec.volumeName") for claim in kube.find(kinds.VOLUME_CLAIM, namespace)}
    retained = [
        name_of(volume)
        for volume in kube.find(kinds.VOLUME)
        if dig(volume, "spec.claimRef.namespace") == namespace
        and dig(volume, "spec.persistentVolumeReclaimPolicy") == "Retain"
        and name_of(volume) not in in_use
    ]
    if retained:
        run.warn(f"Volumes {listed(retained)} of namespace {namespace} are set to Retain and still hold its data.")


def _in_namespace(kube: Kube, name: str, namespace: str, is_alone: bool) -> Iterator[tuple[Kind, Object]]:
    own = f"app in (vcluster,vcluster-etcd),release={name}"
    wanted = [(kind, f"{SYNCED_LABEL}={name}") for kind in _SYNCED_KINDS]
    wanted += [(kind, own) for kind in (kinds.STATEFUL_SET, kinds.DEPLOYMENT, kinds.POD, kinds.VOLUME_CLAIM)]
    wanted += [(kinds.SERVICE, f"vcluster.loft.sh/belongs-to={name}")]
    for kind, labels in wanted:
        yield from ((kind, item) for item in kube.find(kind, namespace, labels=labels))
    yield from ((kinds.NETWORK_POLICY, policy) for policy in own_policies(kube, name, namespace))
    for route in kube.find(ROUTE, namespace, labels=selector(OURS), fields=f"metadata.name={name}"):
        yield ROUTE, route
    for secret in kube.find(SECRET, namespace, labels=f"!{SYNCED_LABEL},owner!=helm"):
        # The Secrets that hold pods' tokens carry no label.
        is_token = name_of(secret).endswith(f"-x-{name}") or "vcluster.loft.sh/skip-backsync" in annotations_of(secret)
        is_named = name_of(secret) in (f"vc-{name}", f"{name}-certs") or labels_of(secret).get("vcluster-name") == name
        if is_named or (is_token and is_alone):
            yield SECRET, secret


def _outside_namespace(kube: Kube, name: str, namespace: str) -> Iterator[tuple[Kind, Object]]:
    for kind in _SYNCED_CLUSTER_KINDS:
        yield from ((kind, item) for item in kube.find(kind, labels=f"{SYNCED_LABEL}={_marker(name, namespace)}"))
    # Helm removes these, unless someone deleted the namespace, and with it the release.
    for kind in (kinds.CLUSTER_ROLE_BINDING, kinds.CLUSTER_ROLE):
        for item in kube.find(kind, labels=f"app=vcluster,release={name}"):
            if annotations_of(item).get("meta.helm.sh/release-namespace") == namespace:
                yield kind, item


def _marker(name: str, namespace: str) -> str:
    """Return the label value that vCluster puts on the cluster-scoped objects that it syncs."""
    marker = f"{namespace}-x-{name}"
    return marker if len(marker) <= 63 else f"{marker[:52]}-{hashlib.sha256(marker.encode()).hexdigest()[:10]}"


def _held_up_by(kube: Kube, namespace: str) -> str:
    conditions = dig(kube.get(NAMESPACE, namespace), "status.conditions", [])
    return "\n".join(each.get("message", "") for each in conditions if each["status"] == "True")
