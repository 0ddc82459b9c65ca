"""Internal: release the held nodes that release-node.yml names."""

from __future__ import annotations

import contextlib
from collections.abc import Collection

from .._core.data import Object
from .._core.errors import Failure, suggestion
from .._core.node_ranges import node_list
from .._core.run import Deadline, Run
from .._kube.client import Kube
from .._kube.kinds import NODE
from .._kube.lock import rehearse_then_apply
from .._kube.objects import name_of
from .._state.ledger import Ledger
from .._tenant.fences.right_host import check_has_tenants
from .._tenant.hardware.release import Release
from .._tenant.remote_steps import RemoteSteps, StepPending
from .declared import Declared, playbook_variables

SETTINGS: Object = {"name": (node_list(), [])}


_LOCK = "held-nodes"


def read_release(params: Object) -> list[str]:
    nodes: list[str] = playbook_variables("release_node_", SETTINGS, params)["name"]
    if not nodes:
        raise Failure("name the node, with -e release_node_name=NODE.")
    return sorted(nodes)


def release_nodes(
    kube: Kube, run: Run, remote: RemoteSteps, declared: Declared, nodes: list[str], machines: Collection[str]
) -> list[str]:
    """Return a sentence on each node, or nothing while the fabric has a step to take."""
    ledger = Ledger(kube, run)
    holds = ledger.holds()
    for node in nodes:
        if node not in holds:
            check_has_tenants(kube, ledger, is_pinned=declared.is_pinned)
            _check_is_free(kube, ledger, node, machines)
    packages = {node: declared.setting(holds[node].tenant, "cleaning_package") for node in nodes if node in holds}
    deadline = Deadline(declared.setting("", "timeout"))

    def steps(step_run: Run) -> list[str]:
        remote.pending = {}
        return Release(kube, step_run, remote, Ledger(kube, step_run), deadline, declared.has_fabric).carry_out(
            packages
        )

    with contextlib.suppress(StepPending):
        cleaned = rehearse_then_apply(kube, run, _LOCK, deadline, steps) if packages else []
        return [_outcome(run, node, is_held=node in holds, is_cleaned=node in cleaned) for node in nodes]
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


def _outcome(run: Run, node: str, *, is_held: bool, is_cleaned: bool) -> str:
    if not is_held:
        return f"Node {node} is not held."
    how = "cleaned and released" if is_cleaned else "released as it is"
    return f"Node {node} {'would be' if run.check_mode else 'is'} {how}."
