"""Internal: a machine's Node object: its labels and taints, its readiness, and its removal."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Callable

from ...._core.data import Object, dig
from ...._core.errors import Failure
from ...._core.names import CONTROL_PLANES, CORDONED, DOMAIN, checked_labels
from ...._core.run import Deadline, Run, Subject
from ...._kube.api_error import ApiError
from ...._kube.client import Kube
from ...._kube.drain import belongs_to_node, drain, running_pods
from ...._kube.ensure import Patch, ensure_deleted, ensure_patched
from ...._kube.kinds import NODE, POD
from ...._kube.nvsentinel import is_under_repair
from ...._kube.objects import annotations_of, condition, full_name, labels_of
from ...._kube.wait import Wait, still_there

# Which labels and taints are ours, so that one dropped from the inventory goes and other people's stay.
_OWNED = f"{DOMAIN}/inventory-keys"
_FORCED_DRAIN_SECONDS = 60


def read_taints(texts: Sequence[str]) -> list[Object]:
    taints = {}
    for text in texts:
        found = re.fullmatch(r"([^=:]+)(?:=([^:]*))?:(NoSchedule|PreferNoSchedule|NoExecute)", text.strip())
        if not found:
            raise Failure(f"taint {text!r} is not valid", "write KEY=VALUE:NoSchedule, PreferNoSchedule or NoExecute.")
        key, value, effect = found.groups("")
        checked_labels("taints", {key: value})
        taints[key, effect] = _plain({"key": key, "value": value, "effect": effect})
    return list(taints.values())


def ensure_node(
    kube: Kube,
    run: Run,
    name: str,
    labels: Mapping[str, str],
    taints: Sequence[Object],
    deadline: Deadline,
    *,
    wait_ready: bool,
) -> None:
    def missing(nodes: list[Object], must_be_ready: bool) -> str | None:
        if not nodes:
            return "its kubelet has not registered"
        state = condition(nodes[0], "Ready")
        is_done = not must_be_ready or state.get("status") == "True"
        return None if is_done else f"not Ready: {state.get('message', 'no report yet')}"

    wait = Wait(run, f"Node {name}", deadline, lambda: "See journalctl -u kubelet on the machine, then run again.")
    if not run.check_mode:
        wait.watch(kube, NODE, None, lambda nodes: missing(nodes, False), name=name)
    ensure_patched(kube, run, NODE, name, partial(_marks_patch, run, labels, taints))
    if wait_ready and not run.check_mode:
        wait.watch(kube, NODE, None, lambda nodes: missing(nodes, True), name=name)


def _marks_patch(run: Run, labels: Mapping[str, str], taints: Sequence[Object], node: Object) -> Patch:
    if not node:
        return Patch(None, {"labels": labels, "taints": taints}, {})
    name, annotations = node["metadata"]["name"], annotations_of(node)
    keys = {"labels": sorted(labels), "taints": sorted({taint["key"] for taint in taints})}
    owned = _owned_keys(annotations.get(_OWNED, ""))
    label_keys, taint_keys = ({*keys[kind], *owned.get(kind, [])} for kind in ("labels", "taints"))
    live_taints = dig(node, "spec.taints", [])
    own_taints = [_plain(taint) for taint in live_taints if taint["key"] in taint_keys]
    before = {
        "labels": {key: value for key, value in labels_of(node).items() if key in label_keys},
        "taints": sorted(own_taints, key=str),
        "cordoned_for_removal": CORDONED in annotations,
        "declared": {kind: sorted(owned.get(kind, [])) for kind in keys},
    }
    after = {
        "labels": dict(labels),
        "taints": sorted(map(_plain, taints), key=str),
        "cordoned_for_removal": False,
        "declared": keys,
    }
    if CONTROL_PLANES in labels and dig(node, "status.capacity", {}).get("nvidia.com/gpu", "0") != "0":
        run.warn(f"Node {name} has GPUs and is marked for tenant control planes, which belong on CPU-only nodes.")
    metadata = {
        "labels": {**dict.fromkeys(label_keys), **labels},
        "annotations": {_OWNED: json.dumps(keys), CORDONED: None},
    }
    spec: Object = {"taints": [*(taint for taint in live_taints if taint["key"] not in taint_keys), *taints]}
    if CORDONED in annotations and is_under_repair(node):
        run.warn(f"Node {name} stays cordoned, since NVSentinel is repairing it. Uncordon it after the repair.")
    elif CORDONED in annotations:
        spec["unschedulable"] = None
    return Patch(before, after, {"metadata": metadata, "spec": spec})


def _owned_keys(text: str) -> dict[str, list[str]]:
    """Parse the annotation that lists our keys. Ignore a malformed one, since the cluster's admins can edit it."""
    try:
        return {kind: [str(key) for key in keys] for kind, keys in json.loads(text).items()}
    except (ValueError, TypeError, AttributeError):
        return {}


def _plain(taint: Object) -> Object:
    return {key: taint[key] for key in ("key", "value", "effect") if taint.get(key)}


def remove_node(kube: Kube, run: Run, name: str, deadline: Deadline) -> None:
    if kube.get(NODE, name):
        _cordon(kube, run, name)
        drain(kube, run, [name], lambda pod: not belongs_to_node(pod), deadline)
        ensure_deleted(kube, run, NODE, kube.get(NODE, name))


def force_out_node(kube: Kube, run: Run, name: str, deadline: Deadline) -> None:
    """Cordon, drain and delete the Node, best-effort: a tenant must not keep a machine by refusing these steps."""
    steps: dict[str, Callable[[], None]] = {
        "cordoned": lambda: _cordon(kube, run, name),
        "drained": lambda: _delete_pods(kube, run, name, Deadline(min(_FORCED_DRAIN_SECONDS, deadline.remaining))),
        "deleted": lambda: ensure_deleted(kube, run, NODE, kube.get(NODE, name)),
    }
    for outcome, step in steps.items():
        try:
            step()
        except Failure as failure:
            run.warn(f"Node {name} was not {outcome}: {failure}")
            if isinstance(failure, ApiError) and not failure.status:
                return


def _cordon(kube: Kube, run: Run, name: str) -> None:
    body = {"metadata": {"annotations": {CORDONED: "true"}}, "spec": {"unschedulable": True}}
    patch = Patch({"unschedulable": False}, {"unschedulable": True}, body)
    ensure_patched(kube, run, NODE, name, lambda node: patch if node and not dig(node, "spec.unschedulable") else None)


def _delete_pods(kube: Kube, run: Run, name: str, deadline: Deadline) -> None:
    """Delete the node's pods. Unlike an eviction, a deletion ignores disruption budgets."""

    def leaving() -> list[Object]:
        return [pod for pod in running_pods(kube, name) if not belongs_to_node(pod)]

    pods = leaving()
    if pods and run.change(
        Subject("drain", name, f"pods on node {name}, despite their budgets"),
        sorted(map(full_name, pods)),
        None,
        disrupts=True,
    ):
        for pod in pods:
            kube.delete(POD, pod)
        Wait(run, f"node {name} to drain", deadline).poll(lambda: still_there(leaving()))
