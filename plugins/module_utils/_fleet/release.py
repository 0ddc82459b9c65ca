"""Internal: release the held nodes that release-node.yml names."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from .._core.data import Object
from .._core.errors import Failure, listed, suggestion
from .._core.node_ranges import node_list
from .._core.run import Deadline, Run
from .._kube.client import Kube
from .._kube.kinds import NODE
from .._kube.lock import rehearse_then_apply
from .._kube.objects import name_of
from .._state.hold import AWAITING_CLEANING, Hold, how_to_accept
from .._state.ledger import Ledger
from .._state.node_gpus import Gpus
from .._tenant.fences.right_host import check_has_tenants
from .._tenant.hardware.health import faults_by_node
from .._tenant.hardware.holds import clear_acceptance
from .._tenant.hardware.release import Release, kept_for_tenants
from .._tenant.remote_steps import RemoteSteps, StepPending
from .declared import Declared, playbook_variables

SETTINGS: Object = {"name": (node_list(), []), "despite_faults": (node_list(), []), "untested": (node_list(), [])}
HOLDS_LOCK = "held-nodes"


@dataclass(frozen=True)
class ReleaseRequest:
    nodes: list[str]
    despite_faults: list[str]
    """The nodes that are right as they are now, whatever they report and whichever GPUs they once had."""
    untested: list[str]
    """The nodes that may go without the acceptance that they owe."""


def read_release(params: Object) -> ReleaseRequest:
    settings = playbook_variables("release_node_", SETTINGS, params)
    if not settings["name"]:
        raise Failure("name the node, with -e release_node_name=NODE.")
    for consent in ("despite_faults", "untested"):
        for node in sorted(set(settings[consent]) - set(settings["name"])):
            raise Failure(f"release_node_{consent} has {node}, which release_node_name lacks", "name it in both.")
    return ReleaseRequest(sorted(settings["name"]), settings["despite_faults"], settings["untested"])


def release_nodes(
    kube: Kube, run: Run, remote: RemoteSteps, declared: Declared, request: ReleaseRequest, machines: Collection[str]
) -> list[str]:
    """Return a sentence on each node, or nothing while the fabric has a step to take."""
    ledger, nodes = Ledger(kube, run), request.nodes
    holds, kept = ledger.holds(), kept_for_tenants(ledger, nodes)
    as_they_are = {name: Gpus.of(live) for name in request.despite_faults if (live := kube.get(NODE, name))}
    for node in nodes:
        if node not in holds and node not in as_they_are:
            check_has_tenants(kube, ledger, is_pinned=declared.is_pinned)
            _check_is_free(kube, ledger, node, machines)
    packages = {node: declared.setting(holds[node].tenant, "cleaning_package") for node in nodes if node in holds}
    deadline = Deadline(declared.setting("", "timeout"))

    def steps(step_run: Run) -> list[str]:
        remote.pending, ledger = {}, Ledger(kube, step_run)
        _waive_acceptances(kube, step_run, ledger, request)
        _check_are_sound(kube, ledger, declared, packages.keys() - as_they_are.keys())
        _check_cleanings_are_settled(ledger, packages)
        ledger.update_gpus(lambda had: {**had, **as_they_are})
        release = Release(kube, step_run, remote, ledger, deadline, declared.has_fabric)
        return release.carry_out(packages) if packages else []

    with contextlib.suppress(StepPending):
        cleaned = rehearse_then_apply(kube, run, HOLDS_LOCK, deadline, steps) if packages or as_they_are else []
        return [
            _outcome(run, node, kept.get(node), is_cleaned=node in cleaned)
            if node in holds
            else f"Node {node} is not held."
            for node in nodes
        ]
    return []


def _check_is_free(kube: Kube, ledger: Ledger, node: str, machines: Collection[str]) -> None:
    """Refuse a name that is not held, unless it could be one that was released before."""
    for name, claim in ledger.claims().items():
        if node in claim.nodes:
            raise Failure(
                f"{node} is not held, but belongs to tenant {name}",
                "take it out of tenant_nodes, or repeat the run that was handing it over.",
            )
    if node not in machines and not kube.get(NODE, node):
        nearest = suggestion(node, ledger.holds() or list(map(name_of, kube.find(NODE))))
        raise Failure(f"{node} is not held, and is neither a node of the host nor in the inventory.", nearest)


def _waive_acceptances(kube: Kube, run: Run, ledger: Ledger, request: ReleaseRequest) -> None:
    """Refuse a node that owes an acceptance, unless it is named as untested."""
    owing = {name: hold for name, hold in ledger.holds().items() if name in request.nodes and hold.needs_acceptance}
    if refused := sorted(owing.keys() - set(request.untested)):
        raise Failure(
            f"{listed([owing[name].describe(name) for name in refused])}, and must pass its tests",
            f"run {how_to_accept(refused)} or, to do without them, add -e release_node_untested={','.join(refused)}.",
        )
    if owing:
        clear_acceptance(kube, run, ledger, {name: kube.get(NODE, name) for name in owing})


def _check_are_sound(kube: Kube, ledger: Ledger, declared: Declared, names: Collection[str]) -> None:
    """Refuse a node that shows a fault, unless it was held only for its cleaning."""
    due = [name for name, hold in ledger.holds().items() if name in names and _is_to_be_judged(hold)]
    nodes = filter(None, (kube.get(NODE, name) for name in due))
    if faults := faults_by_node(nodes, ledger.gpus_had(), declared.setting("", "node_conditions")):
        raise Failure(
            listed([f"{name} is not healthy ({found})" for name, found in faults.items()]),
            f"mend it or, if it is right as it is, add -e release_node_despite_faults={','.join(faults)}.",
        )


def _check_cleanings_are_settled(ledger: Ledger, packages: Mapping[str, Object | None]) -> None:
    """Refuse to forget a cleaning. Whoever ends a quarantine is thinking of the repair, and not of the disks."""
    unset = {name for name, package in packages.items() if package is None} - kept_for_tenants(ledger, packages).keys()
    for name, hold in ledger.holds().items():
        if name in unset and _is_to_be_judged(hold) and hold.is_dirty:
            raise Failure(
                hold.describe(name),
                "set tenant_cleaning_package, or wipe it yourself and add -e tenant_cleaning_package=false.",
            )


def _is_to_be_judged(hold: Hold) -> bool:
    return hold.reason != AWAITING_CLEANING and not hold.is_ending


def _outcome(run: Run, node: str, tenant: str | None, *, is_cleaned: bool) -> str:
    how = f"back with tenant {tenant}" if tenant else "cleaned and released" if is_cleaned else "released as it is"
    return f"Node {node} {'would be' if run.check_mode else 'is'} {how}."
