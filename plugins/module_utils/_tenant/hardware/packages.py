"""Internal: a tenant's node packages. This is all that the tenant code needs to know of NodeWright."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..._core.data import Object, dig, without_nulls
from ..._core.errors import Failure, about
from ..._core.input import options
from ..._core.names import OURS, TENANT_LABEL, check_dns_label
from ..._core.run import Deadline, Run
from ..._kube.client import Kube
from ..._kube.kinds import NODE
from ..._kube.objects import annotations_of, is_terminating, labels_of, name_of, selector
from ..._systems.nodewright import removal
from ..._systems.nodewright.api import NODEWRIGHT, Api, discover, not_installed, running_operator
from ..._systems.nodewright.apply import RESTARTING, apply
from ..._systems.nodewright.fleet import Fleet
from ..._systems.nodewright.guards import remove_guards
from ..._systems.nodewright.marks import forget_resource, remembering
from ..._systems.nodewright.request import (
    CONSENT_OPTIONS,
    CONTENT_OPTIONS,
    LONGEST_NAME,
    Request,
    read_consent,
    spec_and_policy,
)
from ..._systems.nodewright.spec import comparable
from ..._systems.nodewright.waiting import Advice, Watcher, warn_of_gaps
from ..._systems.vcluster.eviction import evict_inside

ENTRY_OPTIONS: Object = {
    "name": {"type": "str", "required": True},
    **CONTENT_OPTIONS,
    **CONSENT_OPTIONS,
    "all_at_once": {"type": "bool"},
}
ALL_NODES: Mapping[str, str] = {}


def check_entry(what: str, entry: object) -> Object:
    """Read one entry of tenant_node_packages. It needs no cluster."""
    checked: Object = options(ENTRY_OPTIONS)(what, entry)
    with about(what):
        spec_and_policy(check_dns_label("name", checked["name"], longest=LONGEST_NAME), checked, {})
        read_consent(checked)
    # Ansible fills in null for a suboption that is left out, and then refuses it as a choice.
    return dict(without_nulls(checked))


def check_entries(tenant: str, entries: Sequence[Object]) -> None:
    """Check what depends on the tenant's name or on the other entries. It needs no cluster."""
    _requests(tenant, entries, ALL_NODES)


def ensure(
    kube: Kube, run: Run, tenant: str, entries: Sequence[Object], node_labels: Mapping[str, str], deadline: Deadline
) -> None:
    """Run the entries on the nodes with these labels, or on ALL_NODES, and remove what is no longer listed."""
    requests = _requests(tenant, entries, node_labels)
    api, resources = discover(kube, _labels(tenant))
    if api is None:
        if requests and (node_labels or not run.check_mode):
            raise not_installed(kube)
        for request in requests:  # A tenant's own operator is only installed by the run that is being previewed.
            run.change(NODEWRIGHT.kind.subject(request.name), None, {"packages": list(dig(request.spec, "packages"))})
        return
    live = {name_of(resource): resource for resource in resources}
    for name in sorted(live.keys() - {request.name for request in requests}):
        _remove_dropped(kube, run, api, live[name], node_labels, deadline)
    nodes = kube.find(NODE) if requests else []
    _forget_unselected(kube, run, api, [live[each.name] for each in requests if each.name in live], nodes)
    policies = {name_of(p): p["spec"] for p in kube.find(api.policy_kind, labels=_labels(tenant))} if live else {}
    due = [
        r for r in requests if r.policy != policies.get(r.name) or not _has_finished(api, r, live.get(r.name), nodes)
    ]
    # A rollout may have finished after the run that guarded it had ended.
    remove_guards(kube, run, *(request.name for request in requests if request not in due))
    for request in due:
        # A preview comes before the nodes are labelled, and a tenant's own cluster may have none yet.
        request = replace(request, allow_no_nodes=run.check_mode or not node_labels)
        resource = live.get(request.name) or kube.get(api.kind, request.name)
        plan = apply(kube, run, api, request, resource, nodes, evict_inside)
        for line in plan["summary"] if plan["nodes"] else []:
            run.progress(f"{request.name}: {line}")
    for request in [] if run.check_mode else sorted(due, key=lambda r: (dig(r.spec, "priority", 200), r.name)):
        _wait(kube, run, api, request.name, deadline)


def forget_released(kube: Kube, run: Run, tenant: str) -> None:
    """Clear the package state of nodes that lost the tenant's labels, so the packages run afresh if they return."""
    api, resources = discover(kube, _labels(tenant))
    if api and resources:
        _forget_unselected(kube, run, api, resources, kube.find(NODE))


def remove(kube: Kube, run: Run, tenant: str, deadline: Deadline) -> None:
    """Remove the tenant's packages. Call this once its pods are gone, while its nodes still have their labels."""
    api, resources = discover(kube, _labels(tenant))
    if api is None:
        return
    for resource in resources:
        # Offboarding is confirmed already, and no node that the uninstall skips may hold it up.
        how = removal.Removal(all_at_once=True, abandon_nodes=set(map(name_of, kube.find(NODE))))
        removal.remove(kube, run, api, resource, how, deadline)
    # A run that was cut short may have left a policy, and with it the record on the nodes.
    policies = kube.find(api.policy_kind, labels=_labels(tenant))
    for name in sorted(set(map(name_of, policies)) - set(map(name_of, resources))):
        removal.remove_remains(kube, run, api, name)


def _remove_dropped(
    kube: Kube, run: Run, api: Api, resource: Object, node_labels: Mapping[str, str], deadline: Deadline
) -> None:
    """Remove an entry that is no longer listed. Nodes that the tenant is giving back do not hold that up."""
    others = {name_of(node) for node in kube.find(NODE) if not node_labels.items() <= labels_of(node).items()}
    consent = f"remove {name_of(resource)} with node_package and"
    how = removal.Removal(abandon_nodes=others, how_to_consent=consent, evictor=evict_inside)
    removal.remove(kube, run, api, resource, how, deadline)


def _labels(tenant: str) -> str:
    return selector({**OURS, TENANT_LABEL: tenant})


def _requests(tenant: str, entries: Sequence[Object], node_labels: Mapping[str, str]) -> list[Request]:
    requests: dict[str, Request] = {}
    for index, given in enumerate(entries):
        what = f"tenant_node_packages[{index}]"
        entry = check_entry(what, given)
        name = check_dns_label(f"{what}: the joined name", f"{tenant}-{entry['name']}", longest=LONGEST_NAME)
        if name in requests:
            raise Failure(f"tenant_node_packages has two entries named {entry['name']}", "rename or merge them.")
        spec, policy = spec_and_policy(name, entry, {"matchLabels": dict(node_labels)} if node_labels else {})
        labels = {**OURS, TENANT_LABEL: tenant}
        requests[name] = Request(
            name,
            spec,
            policy,
            labels,
            all_at_once=bool(entry.get("all_at_once")),
            consent=read_consent(entry),
            reset="failed",
        )
    return list(requests.values())


def _has_finished(api: Api, request: Request, live: Object | None, nodes: list[Object]) -> bool:
    """Say whether this generation has finished on every node. If in doubt say no, and the full apply finds out."""
    if not live or is_terminating(live) or RESTARTING in annotations_of(live):
        return False
    fleet = Fleet(api, live, nodes)
    return (
        comparable(fleet.spec) == comparable(request.spec or {})
        and dig(live, "status.observedGeneration") == live["metadata"]["generation"]
        and bool(fleet.nodes)
        and fleet.is_finished
        and not fleet.unfinished
    )


def _forget_unselected(kube: Kube, run: Run, api: Api, resources: list[Object], nodes: list[Object]) -> None:
    for resource in resources:
        selected = {node.name for node in Fleet(api, resource, nodes).nodes}
        gone = [node for node in remembering(api, name_of(resource), nodes) if name_of(node) not in selected]
        forget_resource(kube, run, api, name_of(resource), gone)


def _wait(kube: Kube, run: Run, api: Api, name: str, deadline: Deadline) -> None:
    advice = Advice("run again", "take {node} out of tenant_nodes")
    watcher = Watcher(kube, run, api, name, running_operator(kube, api), advice, evict_inside)
    try:
        watcher.until_finished(deadline)
    except Failure as failure:
        # Drop the rollout's result, which does not belong in the tenant module's result.
        raise Failure(failure.cause, failure.fix) from None
    result = watcher.result()
    warn_of_gaps(run, result)
    if result["status"] in ("paused", "disabled") and any(n["detail"] != "done" for n in result["nodes"].values()):
        raise Failure(f"{name} is {result['status']} at {result['summary']}", "resume it with node_package.")
