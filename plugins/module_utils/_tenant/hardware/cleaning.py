"""Internal: the site's cleaning package, which runs on a node between two owners.

NodeWright runs a package version once on a node, so each cleaning is a resource of its own.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from ..._core.data import Object, without_nulls
from ..._core.effects import DELETES, Effect
from ..._core.errors import Failure, about, listed
from ..._core.input import options
from ..._core.names import DOMAIN, OURS
from ..._core.run import Change, Deadline, Run, Subject
from ..._kube.client import Kube
from ..._kube.kinds import NODE
from ..._kube.objects import labels_of, name_of
from ..._systems.nodewright.api import Api, discover, not_installed, running_operator
from ..._systems.nodewright.apply import apply
from ..._systems.nodewright.fleet import Fleet
from ..._systems.nodewright.marks import forget_resource
from ..._systems.nodewright.request import CONTENT_OPTIONS, LONGEST_NAME, Consent, Request, spec_and_policy
from ..._systems.nodewright.waiting import Advice, Watcher

CLEANING_LABEL = f"{DOMAIN}/cleaning"

Cleanings = Mapping[str, str]
"""A map from each node to the ID of its cleaning."""

_OPTIONS = {key: CONTENT_OPTIONS[key] for key in ("packages", "drain", "tolerations", "priority", "serial")}
_HOSTNAME = "kubernetes.io/hostname"


def read_cleaning(what: str, value: object) -> Object:
    """Read tenant_cleaning_package. False, which turns cleaning off, gives an empty mapping."""
    if value == {} or str(value).strip().lower() == "false":
        return {}
    package: Object = without_nulls(options(_OPTIONS)(what, value))
    with about(what):
        spec = _spec(package, "any")
    if any("uninstall" in each for each in spec["packages"].values()):
        raise Failure(f"{what} has uninstall, which would run when the cleaning is tidied away", "remove it.")
    return package


def resource_name(node: str, cleaning_id: str) -> str:
    return f"clean-{node.replace('.', '-')}"[: LONGEST_NAME - len(cleaning_id) - 1] + f"-{cleaning_id}"


def clean(kube: Kube, run: Run, cleanings: Cleanings, package: Object, deadline: Deadline) -> set[str]:
    """Start or retry each cleaning, wait for all, and return the nodes that were there to be cleaned."""
    api, resources = discover(kube, CLEANING_LABEL)
    if api is None:
        raise not_installed(kube)
    live, nodes = {name_of(each): each for each in resources}, kube.find(NODE)
    # A node that has left the cluster has nothing left to run a package.
    present = {name_of(node): node for node in nodes if name_of(node) in cleanings}
    names = {node: resource_name(node, cleanings[node]) for node in present}
    for node, name in names.items():
        spec = _spec(package, labels_of(present[node]).get(_HOSTNAME, node))
        _check_reach(Fleet(api, api.kind.new(name, spec=spec), nodes), node)
        # The node is empty, so a package that was corrected meanwhile can simply run again.
        consent = Consent(rerun_on_edit=frozenset(spec["packages"]))
        request = Request(name, spec, labels={**OURS, CLEANING_LABEL: cleanings[node]}, consent=consent, reset="failed")
        with run.noting(partial(_wiping, api.kind.subject(name), node)):
            apply(kube, run, api, request, live.get(name), nodes)
    for node, name in {} if run.check_mode else names.items():
        _wait(kube, run, api, node, name, deadline)
    return set(present)


def _wiping(resource: Subject, node: str, change: Change) -> list[Effect]:
    return [Effect(DELETES, f"what the cleaning package wipes on node {node}")] if change.subject == resource else []


def begun_without_package(nodes: list[str]) -> Failure:
    return Failure(
        f"the cleaning of {listed(nodes)} has begun, and tenant_cleaning_package is not set",
        "set it for this run too, or to false to hand the node on as it is.",
    )


def tidy(kube: Kube, run: Run, cleanings: Cleanings, deadline: Deadline) -> None:
    """Delete the cleanings' resources, and the state that NodeWright recorded for them on the nodes."""
    api, resources = discover(kube, CLEANING_LABEL)
    if api is None:
        return
    live = {name_of(each): each for each in resources}
    for node, cleaning_id in cleanings.items():
        name = resource_name(node, cleaning_id)
        if name in live and run.change(api.kind.subject(name), {"node": node}, None):
            kube.delete(api.kind, live[name])
            Watcher(kube, run, api, name, running_operator(kube, api)).until(
                f"{name} to be deleted", deadline, lambda report: "the operator has not let it go" if report else None
            )
        forget_resource(kube, run, api, name, filter(None, [kube.get(NODE, node)]))


def _spec(package: Object, hostname: str) -> Object:
    """Build a cleaning's spec. It is first in NodeWright's queue by default, so no stuck rollout can block it."""
    content = {"priority": 1, **package, "interruption_budget": "1"}
    return spec_and_policy("", content, {"matchLabels": {_HOSTNAME: hostname}})[0]


def _check_reach(fleet: Fleet, node: str) -> None:
    if [each.name for each in fleet.nodes] != [node]:
        raise Failure(f"the cleaning finds {node} by its label {_HOSTNAME}, which is missing or shared", "correct it.")
    if fleet.nodes[0].is_ignored:
        raise Failure(f"NodeWright ignores {node}, so it cannot be cleaned", "run node_package with unignore_nodes.")


def _wait(kube: Kube, run: Run, api: Api, node: str, name: str, deadline: Deadline) -> None:
    advice = Advice("run again", "if it will not return, run kubectl delete node {node}, which leaves it held")
    watcher = Watcher(kube, run, api, name, running_operator(kube, api), advice)
    try:
        watcher.until_finished(deadline)
    except Failure as failure:
        cause = f"node {node} stays closed to all until it is cleaned, and {failure.cause}"
        raise Failure(cause, failure.fix) from None
    result = watcher.result()
    if result["nodes"].get(node, {}).get("detail") != "done":
        raise Failure(
            f"the cleaning of {node} is {result['status']}", f"resume {name} with node_package, and run again."
        )
