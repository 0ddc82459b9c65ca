"""Internal: a rollout's state for people and for playbooks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import asdict

from ..._core.data import Object, dig
from ..._core.errors import listed
from ..._core.names import TENANT_LABEL
from ..._kube.client import Kube
from ..._kube.diagnose import diagnose
from ..._kube.drain import Evictor
from ..._kube.kinds import POD
from ..._kube.objects import is_ours, is_terminating, labels_of, name_of, selector
from .fleet import Fleet, Node
from .images import pull_fault
from .ownership import is_aicr
from .pods import Drain, Drains, Fate
from .rollout import compartments, next_size, policy_of

_MOST_FAILURES = 3


class Report:
    def __init__(self, kube: Kube, fleet: Fleet, evictor: Evictor | None = None) -> None:
        self._kube, self.fleet = kube, fleet
        predictor = Drains(kube, fleet, evictor)
        self.drains = {node.name: predictor.of(node.name) for node in fleet.unfinished if _is_draining(node)}
        self.unsaved_batch: list[Node] = []
        """The nodes that an older operator is trying to drain, of which it saves nothing while an eviction fails."""
        for batch, may_be_smaller in self._next_batches() if fleet.operator.is_before(19) else ():
            drains = {node.name: predictor.of(node.name) for node in batch if _needs_drain(node)}
            if any(drain.is_refused for drain in drains.values()) and not self.ahead(batch):
                self.unsaved_batch += batch[:1] if may_be_smaller else batch
                self.drains |= drains
        self.blockers: list[Fate] = [fate for drain in self.drains.values() for fate in drain.fates if fate.reason]
        self.pull_faults = self._pull_faults()
        """The nodes on which a package's pod cannot get its image, each with the cause."""

    @property
    def status(self) -> str:
        """The rollout's status. NodeWright's is `complete` for no nodes, `unknown` if one failed and others wait."""
        fleet = self.fleet
        if is_terminating(fleet.resource):
            return "deleting"
        if fleet.hold or not fleet.nodes:
            return fleet.hold or "no_nodes"
        if fleet.is_finished or fleet.has_failed or self.pull_faults:
            return "complete" if fleet.is_finished else "erroring"
        awaited = [node for node in fleet.unfinished if not node.is_passed_over]
        is_held = any(node.is_down or (node.untolerated and not node.is_rebooting) for node in awaited)
        return "blocked" if self.blockers or is_held else "in_progress"

    @property
    def progress(self) -> str:
        """A one-line summary, such as `5/32 nodes, gpu-07 draining`."""
        nodes, unfinished = self.fleet.nodes, self.fleet.unfinished
        busy = [node for node in unfinished if self.activity(node) != "waiting"]
        busy.sort(key=lambda node: (node.is_ignored, not node.has_failed, node.name not in self.drains))
        doing = [listed([f"{node.name} {self.activity(node)}" for node in busy])] if busy else []
        return ", ".join([f"{len(nodes) - len(unfinished)}/{len(nodes)} nodes", *doing])

    def activity(self, node: Node) -> str:
        if not node.pending:
            return "done"
        if node.is_ignored:
            return "ignored"
        if node.is_passed_over:
            return "is held and down"
        if node.is_down:
            return "is down"
        fates = self.drains.get(node.name, Drain()).fates
        blockers = [str(fate) for fate in fates if fate.reason]
        if node.has_failed:
            stages = [f"in {each['name']} {each['version']} at stage {each['stage']}" for each in node.failures]
            return " ".join(["failed", listed(stages or [f"to drain {each}" for each in blockers])]).strip()
        if node.name in self.pull_faults or node.is_rebooting:
            return self.pull_faults.get(node.name, "rebooting")
        if node.untolerated:
            return f"blocked by taint {listed(node.untolerated)}, which is not in tolerations"
        if blockers:
            return f"blocked by {listed(blockers, 3)}"
        if fates:
            return "draining"
        if node.status != "in_progress":
            return "waiting"
        started = [entry for entry in map(node.entry, node.pending) if entry]
        return f"at stage {started[0]['stage']} of {started[0]['name']}" if started else "starting"

    def ahead(self, nodes: Iterable[Node]) -> list[str]:
        """Return the resources that must finish on these nodes first."""
        api, objects = self.fleet.api, [node.object for node in nodes]

        def place(each: Fleet) -> tuple[int, str]:
            return each.spec.get("priority", 200), each.name

        def holds_us(other: Fleet) -> bool:
            is_barrier = other.spec.get("sequencing") == "all" and dig(other.resource, "status.status") != "complete"
            is_earlier = place(other) < place(self.fleet) and not other.is_set("disable")
            return is_earlier and bool(other.unfinished or is_barrier)

        return [name_of(each) for each in self._kube.find(api.kind) if holds_us(Fleet(api, each, objects))]

    def failure_logs(self) -> str:
        reports, namespace = [], self.fleet.operator.namespace
        for node in self.fleet.failed[:_MOST_FAILURES]:
            labels, fields = f"{self.fleet.api.key('name')}={self.fleet.name}", f"spec.nodeName={node.name}"
            pods = self._kube.find(POD, namespace, labels=labels, fields=f"{fields},status.phase!=Succeeded")
            for pod in sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"])[-1:]:
                reports.append(diagnose(self._kube, namespace, name_of(pod), selector(labels_of(pod))))
        return "\n".join(reports)

    def result(self) -> Object:
        fleet = self.fleet
        return {
            "name": fleet.name,
            "status": self.status,
            "summary": self.progress,
            "nodes": {node.name: self._node(node) for node in fleet.nodes},
            "blockers": list(map(asdict, self.blockers)),
            "stopped": fleet.stopped,
            "packages": {name: package.get("version") for name, package in fleet.packages.items()},
            "owner": "aicr" if is_aicr(fleet.resource) else "gpufleet" if is_ours(fleet.resource) else "other",
            "tenant": labels_of(fleet.resource).get(TENANT_LABEL, ""),
        }

    def _node(self, node: Node) -> Object:
        entries = {package: entry for package in self.fleet.packages if (entry := node.entry(package))}
        return {
            "status": node.status,
            "detail": self.activity(node),
            "cordoned": bool(dig(node.object, "spec.unschedulable")),
            "packages": {name: {k: e.get(k) for k in ("version", "stage", "state")} for name, e in entries.items()},
        }

    def _next_batches(self) -> Iterator[tuple[list[Node], bool]]:
        """Yield the next batch of each compartment that is between two, and whether a failure may have shrunk it."""
        fleet = self.fleet
        is_due = not fleet.hold and any(map(_needs_drain, fleet.unfinished))
        policy = policy_of(self._kube, fleet.api, fleet.spec) if is_due else None
        by_name = {node.name: node for node in fleet.nodes}
        for compartment, members in compartments(policy, [node.object for node in fleet.nodes]) if policy else ():
            state, left = fleet.batch_state(compartment["name"]), [by_name[n] for n in members if by_name[n].pending]
            counts = len(members) - len(left), sum(node.status == "erroring" for node in left)
            is_judged = counts == (state.get("completedNodes", 0), state.get("failedNodes", 0))
            if state.get("shouldStop") or any(node.is_picked or node.status == "in_progress" for node in left):
                continue
            waiting = [node for node in left if not node.is_ignored and not node.untolerated]
            # An upgrade in place starts on all nodes at once.
            if upgrading := [n for n in waiting if any(n.has_run(each) and not n.entry(each) for each in n.pending)]:
                yield upgrading, False
            elif is_judged:
                waiting = [node for node in waiting if node.status == "waiting"]
                size = next_size(compartment, len(members), state.get("lastBatchSize", 0))
                yield waiting[:size], bool(state.get("lastBatchFailed"))

    def _pull_faults(self) -> dict[str, str]:
        fleet = self.fleet
        if not fleet.operator.namespace or not any(node.status == "in_progress" for node in fleet.unfinished):
            return {}
        labels = f"{fleet.api.key('name')}={fleet.name}"
        pods = self._kube.find(POD, fleet.operator.namespace, labels=labels, fields="status.phase=Pending")
        faults = {
            dig(pod, "spec.nodeName"): fault for pod in pods if not is_terminating(pod) if (fault := pull_fault(pod))
        }
        return {
            node.name: faults[node.name] for node in fleet.unfinished if node.name in faults and not node.is_ignored
        }


def _needs_drain(node: Node) -> bool:
    return not node.is_ignored and any(node.fleet.interrupts(package) for package in node.pending)


def _is_draining(node: Node) -> bool:
    return _needs_drain(node) and (node.is_cordoned or node.is_picked or node.status == "in_progress")
