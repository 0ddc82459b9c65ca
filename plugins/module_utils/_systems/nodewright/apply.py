"""Internal: bring one resource, its policy and its controls to what was asked for. Waiting is separate."""

from __future__ import annotations

import json
from collections.abc import Collection

from ..._core.data import Object, dig, merge
from ..._core.errors import Failure, listed
from ..._core.names import DOMAIN
from ..._core.run import Run, Subject
from ..._kube.client import Kube
from ..._kube.conflicts import retry_conflicts
from ..._kube.drain import Evictor
from ..._kube.ensure import ensure_deleted, ensure_spec
from ..._kube.objects import annotations_of, full_name, is_ours, is_terminating, labels_of, name_of
from .api import Api, check_fields_are_served, running_operator
from .edits import Edit, work_out_edit
from .fleet import NOTES_RESETS, Fleet
from .guards import ensure_guards, remove_guards
from .images import check_can_be_pulled
from .limits import check_operator_can_run
from .marks import (
    config_maps,
    forget_resource,
    patch_resource,
    set_ignored,
    stale_packages,
    start_over,
    unpick_ignored,
    with_ignored,
)
from .ownership import check_may_rewrite, check_may_touch, is_aicr
from .packages import interrupts_of
from .plan import Plan, blast_radius, check_no_repair_is_cancelled
from .request import Request
from .rollout import DEFAULT_COMPARTMENT, batches, grows, policy_of
from .spec import comparable, printable

RESTARTING = f"{DOMAIN}/restarting"
"""The annotation that marks a pause as ours, and says what an interrupted run still has to do."""
UNINSTALLING = f"{DOMAIN}/uninstalling"
"""The annotation that keeps the full selector while an uninstall narrows it to one batch after another."""


def apply(
    kube: Kube,
    run: Run,
    api: Api,
    request: Request,
    live: Object | None,
    nodes: list[Object],
    evictor: Evictor | None = None,
) -> Object:
    """Check the request, write the resource, and return the blast radius."""
    name = request.name
    spec = _checked_spec(request, live)
    operator = running_operator(kube, api)
    policy = _checked_policy(kube, api, request, spec)
    is_edited = live is None or comparable(dig(live, "spec", {})) != comparable(spec)
    if is_edited:
        check_fields_are_served(kube, api.kind, spec)
    future_nodes = with_ignored(api, nodes, request.ignored)
    new = Fleet(api, {**(live or api.kind.new(name)), "spec": spec}, future_nodes, operator)
    _check_reach(kube, run, request, new, is_edited=is_edited)

    cut_short = json.loads(annotations_of(live).get(RESTARTING, "{}"))
    edit = Edit(set(new.packages))
    if live:
        old = Fleet(api, live, future_nodes, operator)
        stale = stale_packages(old, config_maps(kube, api, name, operator.namespace)) if is_edited else []
        edit = _edit(run, request, old, new, policy, cut_short.get("packages", []), stale)
    plan = _plan(kube, new, policy, edit, evictor)
    switches = {
        "pause": cut_short.get("paused", new.is_set("pause")) if request.paused is None else request.paused,
        "disable": new.is_set("disable") if request.disabled is None else request.disabled,
    }
    annotations = {api.key(s): "true" if is_on else None for s, is_on in switches.items() if is_on != new.is_set(s)}
    if not any(switches.values()):
        check_operator_can_run(operator, request, new, plan)
        check_no_repair_is_cancelled(new, plan)
        _prepare_drains(kube, run, new, plan, is_edited=is_edited)
        if not request.wait and (pods := [full_name(pod) for drain in plan.drains for pod in drain.for_evictor]):
            run.warn(f"{name} will halt at {listed(pods, 3)}, which only a run that waits evicts, within its tenant.")

    set_ignored(kube, run, api, nodes, request.ignored)
    unpick_ignored(kube, run, new)
    if request.policy:
        manifest = api.policy_kind.new(name, metadata={"labels": request.labels}, spec=request.policy)
        ensure_spec(kube, run, api.policy_kind, manifest)
    if live is None:
        forget_resource(kube, run, api, name, nodes)
    effects = [] if any(switches.values()) else plan.effects
    with run.noting(lambda _change: effects):
        _record(run, new, request, live, switches, is_edited=is_edited)
    if live and (edit.restarted or edit.retries or edit.recounts or cut_short):
        if run.change(
            Subject("rollout", name, f"the progress of {name}"),
            {},
            {"run": sorted(edit.restarted) or "what is unfinished"},
            effects=effects,
        ):
            marker = json.dumps({"packages": sorted(edit.restarted), "paused": switches["pause"]})
            _write(kube, api, request, spec, {**annotations, api.key("pause"): "true", RESTARTING: marker})
            start_over(kube, api, name, edit.restarted, operator, policy)
            resumed = {api.key("pause"): "true" if switches["pause"] else None, RESTARTING: None}
            patch_resource(kube, api, name, {"metadata": {"annotations": resumed}})
    elif not run.check_mode:
        _write(kube, api, request, spec, annotations)
    if dig(live, "spec.deploymentPolicy") == name != spec.get("deploymentPolicy"):
        remove_policy(kube, run, api, name)
    return plan.result


def remove_policy(kube: Kube, run: Run, api: Api, name: str) -> None:
    """Delete the policy that was made for a resource, unless another has come to use it."""
    policy = kube.get(api.policy_kind, name)
    if policy and is_ours(policy):
        users = [name_of(each) for each in kube.find(api.kind) if dig(each, "spec.deploymentPolicy") == name]
        if not set(users) - {name}:
            ensure_deleted(kube, run, api.policy_kind, policy)


def _prepare_drains(kube: Kube, run: Run, fleet: Fleet, plan: Plan, *, is_edited: bool) -> None:
    """Try new images before a pod is evicted for them, and guard the pods that the operator must not evict."""
    if not plan.drains:
        if not is_edited and fleet.is_finished:
            remove_guards(kube, run, fleet.name)
        return
    up = [node.name for node in fleet.nodes if node.name in plan.result["nodes"] and not node.is_down]
    if is_edited and up and any(drain.fates for drain in plan.drains) and not run.check_mode:
        check_can_be_pulled(kube, run, fleet.operator, fleet.packages.values(), up[0])
    ensure_guards(kube, run, fleet.name, plan.lax_budgets)


def _checked_spec(request: Request, live: Object | None) -> Object:
    if live is None:
        if request.spec is None:
            raise Failure("it does not exist", "give packages and a node_selector to create it.")
        return request.spec
    if request.spec is None:
        check_may_touch(live, adopt=request.adopt)
        return dict(dig(live, "spec", {}))
    check_may_rewrite(live, request.labels, adopt=request.adopt)
    if is_terminating(live):
        raise Failure(f"{live['kind']} {request.name} is being deleted", "finish that with state: absent first.")
    return request.spec


def _checked_policy(kube: Kube, api: Api, request: Request, spec: Object) -> Object:
    if request.policy:
        existing = kube.get(api.policy_kind, request.name)
        if existing and not is_ours(existing):
            raise Failure(
                f"DeploymentPolicy {request.name} exists, and others' resources may depend on it",
                f"choose another name, or use it as it is with deployment_policy: {request.name}.",
            )
        return request.policy
    policy = policy_of(kube, api, spec)
    if policy is None:
        raise Failure(
            f"DeploymentPolicy {spec['deploymentPolicy']} does not exist", "create it, or use rollout instead."
        )
    return policy


def _check_reach(kube: Kube, run: Run, request: Request, new: Fleet, *, is_edited: bool) -> None:
    if not new.nodes and request.spec and not request.allow_no_nodes:
        raise Failure(
            f"no node matches {json.dumps(new.spec.get('nodeSelectors', {}))}, which NodeWright would call complete",
            "correct the selector, or set allow_no_nodes: true for nodes that are yet to join.",
        )
    if not is_edited:
        return
    if new.spec.get("autoTaintNewNodes"):
        unseen = [n.name for n in new.nodes if not any(k.startswith(new.api.key("")) for k in annotations_of(n.object))]
        if unseen:
            run.warn(f"NodeWright takes {listed(unseen)} for new, and taints them all at once until each is done.")
    for other in filter(is_aicr, kube.find(new.api.kind)):
        theirs = Fleet(new.api, other, [node.object for node in new.nodes])
        if theirs.nodes and (shared := sorted(theirs.packages.keys() & new.packages.keys())):
            run.warn(
                f"AI Cluster Runtime's {theirs.name} also runs {listed(shared)} on these nodes; the last one wins."
            )


def _edit(
    run: Run, request: Request, old: Fleet, new: Fleet, policy: Object, cut_short: list[str], stale: list[str]
) -> Edit:
    compartments = _batches(policy, new, [node.name for node in new.nodes]).values()
    may_go_at_once = request.all_at_once or all(len(groups) == 1 for groups in compartments)
    again = new.packages if request.reset == "all" else cut_short
    edit = work_out_edit(
        run, old, new, again=again, stale=stale, may_go_at_once=may_go_at_once, consent=request.consent
    )
    is_corrected = comparable(old.spec)["packages"] != comparable(new.spec)["packages"]
    edit.retries = old.has_failed and bool(request.reset or is_corrected)
    edit.recounts = grows(policy) and not old.unfinished and 0 < len(new.unfinished) < len(new.nodes)
    if edit.retries:
        _check_failed_uninstalls(run, old, new, request.consent.abandon_nodes)
    return edit


def _check_failed_uninstalls(run: Run, old: Fleet, new: Fleet, abandoned: Collection[str]) -> None:
    """Refuse to retry after a failed uninstall unless its node is abandoned: the node would forget it, as if done."""

    def is_given_up(entry: Object) -> bool:
        return "uninstall" in entry["stage"] and (entry["name"] not in new.packages or new.is_leaving(entry["name"]))

    half_removed = [node.name for node in old.failed if any(map(is_given_up, node.failures))]
    if unnamed := [node for node in half_removed if node not in abandoned]:
        raise Failure(
            f"an uninstall failed on {listed(unnamed)}, and going on would give it up, not repeat it",
            f"clean those hosts yourself and set abandon_nodes: [{', '.join(half_removed)}], or take uninstall.apply "
            "back.",
        )
    if half_removed:
        run.warn(f"A failed uninstall is given up, not repeated; check {listed(half_removed)}.")


def _batches(policy: Object, fleet: Fleet, pending: list[str]) -> dict[str, list[list[str]]]:
    return batches(policy, [node.object for node in fleet.nodes], pending)


def _plan(kube: Kube, fleet: Fleet, policy: Object, edit: Edit, evictor: Evictor | None) -> Plan:
    work: dict[str, list[Object]] = {}
    for node in fleet.nodes:
        interrupts = {package: fleet.interrupts(package) for package in node.pending}
        interrupts |= {package: each for package, each in edit.in_place.items() if not fleet.is_leaving(package)}
        interrupts |= {p: interrupts_of(fleet.packages[p]) for p in edit.restarted if not fleet.is_leaving(p)}
        if interrupts and not node.is_ignored and not node.untolerated:
            work[node.name] = [interrupt for each in interrupts.values() for interrupt in each]
    # With one package changed in place, every node counts as in progress for the others too.
    at_once = {DEFAULT_COMPARTMENT: [sorted(work)]} if edit.in_place and work else None
    return blast_radius(kube, fleet, work, at_once or _batches(policy, fleet, list(work)), evictor)


def _record(
    run: Run, new: Fleet, request: Request, live: Object | None, switches: dict[str, bool], *, is_edited: bool
) -> None:
    old_spec, new_spec = printable(live and dig(live, "spec", {}), new.spec) if is_edited else ({}, {})
    labels = request.labels if request.spec else {}
    before = live and {
        "labels": {key: labels_of(live).get(key) for key in labels},
        **{switch: new.is_set(switch) for switch in switches},
        "spec": old_spec,
    }
    after = {"labels": labels, **switches, "spec": new_spec}
    if is_edited or before != after:
        run.change(new.api.kind.subject(new.name), before, after)


def _write(kube: Kube, api: Api, request: Request, spec: Object, annotations: Object) -> None:
    """Write the spec and the pause together, so that the operator never acts on a half-made edit."""
    own = {"labels": request.labels, "annotations": {**annotations, UNINSTALLING: None}}
    changes = own if request.spec else {"annotations": annotations}

    def attempt() -> None:
        live = kube.get(api.kind, request.name)
        wanted = merge(live or api.kind.new(request.name), {"metadata": changes})
        metadata = wanted["metadata"]
        metadata["annotations"] = {key: value for key, value in metadata["annotations"].items() if value is not None}
        if live is None:
            metadata["annotations"][NOTES_RESETS] = "true"
            kube.create(api.kind, {**wanted, "spec": spec})
        elif request.spec and comparable(dig(live, "spec", {})) != comparable(spec):
            kube.replace(api.kind, {**wanted, "spec": spec})
        elif (labels_of(live), annotations_of(live)) != (labels_of(wanted), annotations_of(wanted)):
            kube.replace(api.kind, wanted)

    retry_conflicts(attempt)
