"""Internal: the order of offboarding. Fences come down after the pods are gone, and claims are released last."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from .._data import Object
from .._errors import Failure
from .._helm.program import Helm
from .._kube.client import Kube
from .._kube.kinds import NAMESPACE
from .._kube.lock import rehearse_then_apply
from .._kube.objects import labels_of
from .._kube.wait import listed
from .._names import TENANT_LABEL
from .._run import Deadline, Run
from .._vcluster.lifecycle import lock_name
from .._vcluster.removal import remove_cluster, warn_of_retained_volumes
from .._vcluster.request import OWNER_LABEL, VCluster, default_namespace
from .kubeconfig_file import remove_file
from .ledger import Ledger
from .nodes import free, leaving_nodes
from .order import Order
from .queues import ensure_department, remove_tenant_queue
from .record import remove_record


def check_confirmed(order: Order) -> None:
    confirmed = order.settings["confirm_delete"]
    if confirmed != order.name:
        raise Failure(
            f"offboarding deletes its cluster and data, and tenant_confirm_delete is {confirmed or 'not set'}; "
            f"add -e tenant_confirm_delete={order.name} to go ahead."
        )


def offboard(kube: Kube, helm: Helm, run: Run, order: Order) -> Object:
    deadline, namespace = Deadline(order.settings["timeout"]), default_namespace(order.name)
    steps = partial(_remove, kube, helm, order, deadline)
    rehearse_then_apply(kube, run, lock_name(namespace), deadline, steps)
    if run.changes and not run.check_mode:
        # The proof that nothing remains: another removal finds nothing to do.
        proof = run.rehearsal()
        steps(proof)
        if proof.changes:
            raise Failure(f"{listed([change.subject for change in proof.changes])} came back; run again.")
        warn_of_retained_volumes(kube, run, namespace)
    return {"name": order.name}


def _remove(kube: Kube, helm: Helm, order: Order, deadline: Deadline, run: Run) -> None:
    name, namespace, ledger = order.name, default_namespace(order.name), Ledger(kube, run)
    claim = ledger.update(name, lambda claims: replace(claims[name], closing=True) if name in claims else None)
    live = kube.get(NAMESPACE, namespace)
    is_ours = labels_of(live).get(OWNER_LABEL if claim else TENANT_LABEL) == name

    if is_ours or (claim and not live):
        remove_cluster(kube, helm, run, VCluster(name, namespace, adopt=True), deadline)
    elif live:
        run.warn(f"Namespace {namespace} is not a tenant's, and stays.")
    if claim or is_ours:
        remove_file(run, order.kubeconfig_path)
    remove_tenant_queue(kube, run, name, namespace)
    for node in leaving_nodes(kube, name, ledger.claims(), kept=()):
        free(kube, run, node)
    for department in claim.departments if claim else ():
        ensure_department(kube, run, ledger, department)
    remove_record(kube, run, name)
    ledger.update(name, lambda _claims: None)
