"""Internal: delete a resource, after uninstalling the packages that are to be uninstalled."""

from __future__ import annotations

import json
from collections.abc import Collection
from dataclasses import dataclass

from ..._core.data import Object, dig, merge
from ..._core.errors import Failure, listed
from ..._core.run import Deadline, Run, Subject
from ..._kube.client import Kube
from ..._kube.drain import Evictor
from ..._kube.kinds import NODE
from ..._kube.objects import annotations_of, is_terminating, labels_of
from .api import Api, check_fields_are_served, running_operator
from .apply import UNINSTALLING, remove_policy
from .describe import Report
from .edits import warn_hosts_stay_changed
from .fleet import Fleet
from .guards import ensure_guards, remove_guards
from .marks import forget_resource, patch_resource, start_over
from .packages import interrupts_of
from .plan import blast_radius, check_no_repair_is_cancelled
from .rollout import DEFAULT_COMPARTMENT, batches, policy_of
from .skipped import check_no_node_is_skipped
from .spec import printable
from .waiting import Advice, Watcher

_HOSTNAME = "kubernetes.io/hostname"
_ADVICE = Advice(to_skip="if it will not return, run kubectl delete node {node}")
_ONE_BY_ONE = {"default": {"budget": {"count": 1}}}


@dataclass(frozen=True)
class Removal:
    uninstall_all: bool = False
    """Whether to uninstall even the packages that do not declare uninstall.enabled."""
    all_at_once: bool = False
    give_up_failed: bool = False
    wait: bool = True
    abandon_nodes: Collection[str] = ()
    """Nodes that the uninstall may skip."""
    how_to_consent: str = "set"
    """The words before the option abandon_nodes in a refusal."""
    evictor: Evictor | None = None


def remove(kube: Kube, run: Run, api: Api, live: Object, how: Removal, deadline: Deadline) -> Object:
    """Uninstall a resource's packages in batches, delete it, and return the blast radius."""
    operator = running_operator(kube, api)
    packages = dig(live, "spec.packages", {})
    declared = [name for name, package in packages.items() if dig(package, "uninstall.enabled")]
    leaving = list(packages) if how.uninstall_all else declared
    uninstall = {"packages": {name: {"uninstall": {"enabled": True, "apply": True}} for name in leaving}}
    check_fields_are_served(kube, api.kind, uninstall)
    selector = json.loads(annotations_of(live).get(UNINSTALLING, "null")) or dig(live, "spec.nodeSelectors", {})
    spec = {**merge(live["spec"], uninstall), "nodeSelectors": selector}
    fleet = Fleet(api, {**live, "spec": spec}, kube.find(NODE), operator)
    interrupts = {name: interrupts_of(packages[name]) for name in leaving}
    work = {
        node.name: [each for name in leaving if node.entry(name) for each in interrupts[name]]
        for node in fleet.nodes
        if any(map(node.entry, leaving))
    }
    if ignored := [node.name for node in fleet.nodes if node.is_ignored and node.name in work]:
        raise Failure(
            f"NodeWright ignores {listed(ignored)}, so the uninstall would never end",
            "first run with unignore_nodes, or give up on those hosts by removing their annotation "
            f"{api.key(f'nodeState_{fleet.name}')}.",
        )
    policy = policy_of(kube, api, fleet.spec) or _ONE_BY_ONE
    groups = _groups(fleet, policy, list(work), how)
    plan = blast_radius(kube, fleet, work, {DEFAULT_COMPARTMENT: groups} if groups else {}, how.evictor)
    check_no_repair_is_cancelled(fleet, plan)
    _check_failed(run, fleet, leaving, how)
    check_no_node_is_skipped(run, Fleet(api, live, ()), fleet, leaving, how.abandon_nodes, how.how_to_consent)
    if staying := [name for name in packages if name not in leaving]:
        warn_hosts_stay_changed(run, staying)
    if undeclared := [name for name in leaving if name not in declared]:
        run.warn(f"Without uninstall.enabled, {listed(undeclared)} may have no removal steps; check the hosts.")

    if plan.drains:
        ensure_guards(kube, run, fleet.name, plan.lax_budgets)
    if not is_terminating(live):
        run.change(api.kind.subject(fleet.name), *printable(live["spec"], None), effects=plan.effects)
    is_stuck = bool(work and (fleet.has_failed or fleet.hold))
    if is_stuck:
        run.change(
            Subject("rollout", fleet.name, f"the progress of {fleet.name}"),
            {"held": fleet.hold or "failed"},
            {"held": None},
        )
    if not run.check_mode:
        watcher = Watcher(kube, run, api, fleet.name, operator, _ADVICE, how.evictor)
        if is_stuck:
            patch_resource(kube, api, fleet.name, {"metadata": {"annotations": {api.key("pause"): "true"}}})
            start_over(kube, api, fleet.name, (), operator, policy)
        only_uninstall = merge(uninstall, _without_unfinished(fleet, leaving))
        for group in groups:
            _start_uninstall(kube, fleet, only_uninstall, group if len(groups) > 1 else None)
            if how.wait:
                watcher.until(f"the uninstall of {fleet.name}", deadline, lambda seen: _left(watcher, seen, leaving))
        kube.delete(api.kind, live)
        if not how.wait:
            return plan.result
        watcher.until(f"{fleet.name} to be deleted", deadline, _still_there)
    remove_remains(kube, run, api, fleet.name)
    return plan.result


def remove_remains(kube: Kube, run: Run, api: Api, name: str) -> None:
    forget_resource(kube, run, api, name, kube.find(NODE))
    remove_guards(kube, run, name)
    remove_policy(kube, run, api, name)


def _groups(fleet: Fleet, policy: Object, nodes: list[str], how: Removal) -> list[list[str]]:
    if how.all_at_once or is_terminating(fleet.resource):
        return [nodes] if nodes else []
    groups = [group for each in batches(policy, [n.object for n in fleet.nodes], nodes).values() for group in each]
    if len(groups) > 1 and not how.wait:
        raise Failure(
            f"NodeWright would uninstall on all {len(nodes)} nodes at once, so the task itself leads the batches and "
            "must wait",
            "set wait: true, or all_at_once: true.",
        )
    return groups


def _check_failed(run: Run, fleet: Fleet, leaving: list[str], how: Removal) -> None:
    """Refuse or warn of failed packages. NodeWright does not uninstall them, and would hold the deletion for ever."""
    for node in fleet.nodes:
        for entry in node.failures if node.has_failed else []:
            failure = f"{entry['name']} failed on {node.name} at stage {entry['stage']}"
            if entry["name"] in leaving and "uninstall" in entry["stage"] and not how.give_up_failed:
                raise Failure(f"{failure}", f"clean the host yourself, then remove {fleet.name} with reset: failed.")
            run.warn(f"{failure} and is not uninstalled there. The node is uncordoned; check it.")


def _without_unfinished(fleet: Fleet, leaving: list[str]) -> Object:
    """Return a patch that drops other unfinished packages, or the uninstall would start their drains and reboots."""
    dropped = {name for node in fleet.nodes for name in node.pending if name not in leaving}
    links = {name: dropped & dig(package, "dependsOn", {}).keys() for name, package in fleet.packages.items()}
    unlinked = {name: {"dependsOn": dict.fromkeys(each)} for name, each in links.items() if each}
    return {"packages": {**unlinked, **dict.fromkeys(dropped)}}


def _start_uninstall(kube: Kube, fleet: Fleet, uninstall: Object, group: list[str] | None) -> None:
    """Start the uninstall with only this batch selected, since NodeWright runs it on all selected nodes at once."""
    selector = dig(fleet.spec, "nodeSelectors", {})
    expressions = list(dig(selector, "matchExpressions", []))
    if group:
        hosts = [labels_of(node.object).get(_HOSTNAME, node.name) for node in fleet.nodes if node.name in group]
        expressions.append({"key": _HOSTNAME, "operator": "In", "values": hosts})
    whole = json.dumps({"matchExpressions": [], **selector})
    annotations = {fleet.api.key("pause"): None, fleet.api.key("disable"): None, UNINSTALLING: whole}
    spec = {**uninstall, "nodeSelectors": {"matchExpressions": expressions or None}}
    patch_resource(kube, fleet.api, fleet.name, {"metadata": {"annotations": annotations}, "spec": spec})


def _still_there(report: Report | None) -> str | None:
    return "the operator has not let it go" if report else None


def _left(watcher: Watcher, report: Report | None, leaving: list[str]) -> str | None:
    if report is None:
        return None
    nodes = report.fleet.nodes
    if not any(node.entry(name) for node in nodes for name in leaving):
        return None
    return watcher.follow(report)
