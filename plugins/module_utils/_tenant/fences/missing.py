"""Internal: detect a lost claim, record or cluster, and repair it or refuse before the run decides anything."""

from __future__ import annotations

from dataclasses import replace

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._core.names import STATE_NAMESPACE, SYNCED_LABEL, TENANT_LABEL
from ..._core.run import Run
from ..._helm.release import find_release
from ..._kube.client import Kube
from ..._kube.kinds import NAMESPACE, NODE, SECRET, VOLUME_CLAIM
from ..._kube.objects import is_terminating, labels_of, name_of
from ..._state.claim import Claim, Claims
from ..._state.ledger import Ledger
from ..._state.rebuild import marked_for
from ..._state.restore_mark import how_to_restore
from ..._state.tenant_record import Record, record_name
from ..._systems.vcluster.request import default_namespace
from ..._systems.vcluster.workload import find_workload
from ..hardware.node_marks import CLAIMED_LABEL
from ..hardware.volumes import namespaces_using
from ..input.request import TenantRequest
from ..remote_steps import PARTITIONS, RemoteSteps


def whole_ledger(kube: Kube, run: Run, remote: RemoteSteps, request: TenantRequest) -> Ledger:
    """Return the ledger with every lost claim stored again."""
    ledger = Ledger(kube, run, remote.done.get(PARTITIONS) or None)
    if gaps := ledger.gaps():
        if request.pkey_range and any(gap.claim.nodes for gap in gaps.values()):
            remote.reads(PARTITIONS)
        ledger.fill_gaps()
        for gap in gaps.values():
            run.warn(f"The {gap.fault}, so the claim is rebuilt from what the cluster shows.")
    return ledger


def ledger_for_removal(kube: Kube, run: Run, remote: RemoteSteps, request: TenantRequest) -> Ledger:
    """Return the ledger without repairing it, so that a doubtful claim does not block a removal."""
    ledger = Ledger(kube, run, remote.done.get(PARTITIONS) or None)
    if gap := ledger.gaps().get(request.name):
        if request.pkey_range and gap.claim.nodes:
            remote.reads(PARTITIONS)
        if gap.lacks_pkey:
            raise gap.refusal
        run.warn(f"The {gap.fault}, so the tenant is removed by what the cluster shows of it.")
    return ledger


def follow_handovers(kube: Kube, ledger: Ledger, name: str) -> None:
    """Update a claim restored from an old backup, so that a node in use is not drained and cleaned as a new one.

    Only a finished handover leaves both of a tenant's labels on a node. One that went back to the pool has no mark.
    """
    claim = ledger.claims().get(name)
    if claim is None or claim.isolation != "dedicated":
        return
    own = set(map(name_of, kube.find(NODE, labels=f"{TENANT_LABEL}={name},{CLAIMED_LABEL}={name}")))
    doubtful = filter(None, (kube.get(NODE, node) for node in set(claim.nodes) - own - set(claim.arriving)))
    passed_on = {name_of(node) for node in doubtful if _is_passed_on(kube, node, name)}
    if passed_on or own - set(claim.nodes):

        def followed(claims: Claims) -> Claim:
            held = claims[name]
            unclaimed = own.difference(*(each.nodes for each in claims.values()))
            nodes = sorted({*held.nodes, *unclaimed} - passed_on)
            return replace(held.out_of_cleaning(passed_on), nodes=nodes, leaving=sorted(set(held.leaving) - passed_on))

        ledger.update(name, followed)


def _is_passed_on(kube: Kube, node: Object, name: str) -> bool:
    if marked_for(node):
        return bool(labels_of(node).get(TENANT_LABEL, name) == labels_of(node).get(CLAIMED_LABEL) != name)
    users = namespaces_using(kube, name_of(node))
    return bool(users) and default_namespace(name) not in users


def check_nothing_is_lost(kube: Kube, request: TenantRequest, stored: Record | None) -> None:
    """Refuse to make an empty cluster in a lost one's place, or to give a live tenant default settings."""
    name, namespace = request.name, request.namespace
    record = SECRET.describe(record_name(name), STATE_NAMESPACE)
    if stored is None and request.origin == "survey" and is_onboarded(kube, name, namespace):
        raise Failure(
            f"its cluster exists, but its record ({record}) is missing, so every variable that is not answered would "
            "go back to its default",
            "run restore.yml for the whole site, which brings that Secret back, or put the tenant in the inventory "
            "with all its variables and onboard it from there.",
        )
    if stored and stored.has_cluster is not False and not has_data(kube, name, namespace):
        raise Failure(
            f"it has a record ({record}), but its cluster is gone from namespace {namespace}, and this run would make "
            "an empty one with a new CA",
            f"bring it back with {how_to_restore(name)}. To start afresh, note its variables with "
            f"tenant_info, offboard it with -e tenant_confirm_delete={name}, and onboard it again.",
        )


def is_onboarded(kube: Kube, name: str, namespace: str) -> bool:
    return labels_of(kube.get(NAMESPACE, namespace)).get(TENANT_LABEL) == name and has_data(kube, name, namespace)


def has_data(kube: Kube, name: str, namespace: str) -> bool:
    """Say whether the control plane exists, or Helm could bring it back with its data."""
    if find_workload(kube, name, namespace):
        return True
    volumes = kube.find(
        VOLUME_CLAIM, namespace, labels=f"app in (vcluster,vcluster-etcd),release={name},!{SYNCED_LABEL}"
    )
    release = find_release(kube, name, namespace)
    stores = dig(release and release.values, "controlPlane.backingStore", {})
    is_external = dig(stores, "database.external.enabled") or dig(stores, "etcd.external.enabled")
    return bool(is_external) or any(not is_terminating(volume) for volume in volumes)
