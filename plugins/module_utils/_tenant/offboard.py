"""Internal: the order of offboarding. Fences come down after the pods are gone, and claims are released last."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from .._core.data import Object
from .._core.errors import Failure
from .._core.run import Change, Deadline, Run, Subject
from .._core.stored import Damaged
from .._helm.program import Helm
from .._helm.release import find_release
from .._kube.client import Kube
from .._kube.kinds import NAMESPACE, NODE
from .._kube.lock import rehearse_then_apply
from .._kube.objects import labels_of
from .._kube.wait import listed
from .._state.claim import Claim
from .._state.hold import Hold
from .._state.ledger import Ledger
from .._state.tenant_record import read_record, remove_record
from .._systems.vcluster.access import exported_kubeconfig, is_addressable, published_kubeconfig
from .._systems.vcluster.lifecycle import lock_name
from .._systems.vcluster.removal import remove_cluster, warn_of_retained_volumes
from .._systems.vcluster.request import VCluster
from .access.kubeconfig_file import check_can_deliver, deliver_file, login_path, remove_own_file
from .apps.runai import deregister
from .apps.stacks import remove_stacks
from .fences.missing import follow_handovers, ledger_for_removal
from .fences.namespace import is_tenants
from .fences.pool import ensure_pool
from .fences.queues import ensure_department, remove_tenant_queue
from .fences.right_host import check_has_tenants
from .hardware import packages as node_packages
from .hardware.handover import Handover
from .hardware.holding import fence_nodes
from .hardware.machines import change_machines, were_reset
from .hardware.nodes import CLAIMED_LABEL, free, leaving_nodes
from .hardware.partition import require_fabric
from .hardware.release import release_former_nodes
from .input.request import TenantRequest
from .remote_steps import MACHINES, RemoteSteps, StepPending


def check_confirmed(request: TenantRequest) -> None:
    confirmed = request.settings["confirm_delete"]
    if confirmed != request.name:
        raise Failure(
            f"offboarding deletes its cluster and data, and tenant_confirm_delete is {confirmed or 'not set'}",
            f"add -e tenant_confirm_delete={request.name} to go ahead.",
        )


def offboard(kube: Kube, helm: Helm, run: Run, remote: RemoteSteps, request: TenantRequest) -> Object:
    deadline = Deadline(request.settings["timeout"])
    described: Object = {"name": request.name, "kubeconfig_path": str(request.kubeconfig_path)}

    def steps(step_run: Run) -> None:
        remote.pending = {}
        ledger = ledger_for_removal(kube, step_run, remote, request)
        _remove(kube, helm, step_run, remote, request, ledger, deadline)
        described["held"] = release_former_nodes(kube, step_run, remote, request, ledger, deadline)

    with contextlib.suppress(StepPending):
        rehearse_then_apply(kube, run, lock_name(request.namespace), deadline, steps)
        if run.changes and not run.check_mode:
            # The proof that nothing remains: another removal finds nothing to do.
            proof = run.rehearsal()
            steps(proof)
            if proof.changes:
                raise Failure(f"{listed([str(change.subject) for change in proof.changes])} came back", "run again.")
            warn_of_retained_volumes(kube, run, request.namespace)
    return described


def _remove(
    kube: Kube, helm: Helm, run: Run, remote: RemoteSteps, request: TenantRequest, ledger: Ledger, deadline: Deadline
) -> None:
    name, namespace = request.name, request.namespace
    check_has_tenants(kube, ledger, is_pinned=bool(request.settings["cluster_id"]))
    follow_handovers(kube, ledger, name)
    claim = ledger.update(name, lambda claims: replace(claims[name], closing=True) if name in claims else None)
    live = kube.get(NAMESPACE, namespace)
    is_ours = is_tenants(live, name, is_claimed=claim is not None)
    if claim:
        require_fabric(request, claim)
        _empty_cluster(kube, run, remote, request, claim)
    # While the cluster's CA still shows that the files are this host's.
    for path in (request.kubeconfig_path, login_path(request)) if claim or is_ours else ():
        remove_own_file(kube, run, request, path)

    # Whatever became of the labels, no fence comes down while a cluster of ours runs there.
    release = find_release(kube, name, namespace) if claim else None
    if is_ours or (claim and not live) or (release and release.is_ours):
        remove_cluster(kube, helm, run, VCluster(name, namespace, adopt=True), deadline)
    deregister(kube, run, name, claim, deadline)
    if live and not is_ours:
        run.warn(f"Namespace {namespace} is not labelled as a tenant's, and stays.")
    remove_tenant_queue(kube, run, name, namespace)
    for department in claim.departments if claim else ():
        ensure_department(kube, run, ledger, department)
    if claim and claim.isolation == "dedicated":
        node_packages.remove(kube, run, name, deadline)
    leaving = leaving_nodes(kube, name, ledger, claim if claim and claim.isolation != "private" else None, ())
    if claim:
        Handover(kube, run, remote, request, ledger, deadline).give_back(
            claim, leaving, is_trusted=_is_trusted(kube, name)
        )
    else:
        _give_back_unclaimed(kube, run, request, ledger, leaving)
    remove_record(kube, run, name)
    ledger.update(name, lambda _claims: None)
    if leaving:
        ensure_pool(kube, run, ledger)


def _is_trusted(kube: Kube, name: str) -> bool:
    """Say what the record does, since a removal reads no variables. Without a record, nobody vouches for the tenant."""
    with contextlib.suppress(Damaged):
        record = read_record(kube, name)
        return bool(record and record.spec.get("trusted"))
    return False


def _give_back_unclaimed(kube: Kube, run: Run, request: TenantRequest, ledger: Ledger, nodes: list[str]) -> None:
    """Take the labels off. A node that was really handed over, by a claim that is lost, is held."""
    labels = {node: labels_of(kube.get(NODE, node)) for node in nodes}
    used = [node for node in nodes if labels[node].get(CLAIMED_LABEL) == request.name]
    if used and request.settings["cleaning_package"] != {}:
        ledger.update_holds(lambda _, holds: {node: holds.get(node, Hold(tenant=request.name)) for node in used})
    if nodes:
        fence_nodes(kube, run, ledger)
    free(kube, run, nodes)


def _empty_cluster(kube: Kube, run: Run, remote: RemoteSteps, request: TenantRequest, claim: Claim) -> None:
    """The steps that need the tenant's API, and so come while it still runs."""
    kubeconfig = published_kubeconfig(kube, request.name, request.namespace)
    stacks = _stack_names(kube, run, request.name)
    endpoint = kubeconfig and kubeconfig["clusters"][0]["cluster"]["server"]
    if claim.paused and stacks:
        run.warn(f"Tenant {request.name} is paused, so its stacks go with its cluster, and are not uninstalled first.")
    elif endpoint and is_addressable(endpoint) and MACHINES not in remote.done:
        if run.check_mode:
            run.changes += [Change(Subject("stack", name), {"name": name}, None) for name in reversed(stacks)]
        elif admin := exported_kubeconfig(kube, run, request.name, request.namespace, endpoint):
            remove_stacks(kube, run, request, admin, stacks)
    if claim.isolation == "private" and were_reset(remote, request, claim, ()) != claim.nodes:
        check_can_deliver(kube, request, is_needed=True)
        if kubeconfig:
            deliver_file(kube, run, request, request.kubeconfig_path, kubeconfig)
        change_machines(None, run, remote, request, claim, ())


def _stack_names(kube: Kube, run: Run, name: str) -> list[str]:
    try:
        record = read_record(kube, name)
    except Damaged as damage:
        run.warn(f"{damage.where} is damaged, so the order of the tenant's stacks is not known.")
        return []
    return [entry["name"] for entry in record.spec.get("stacks", [])] if record else []
