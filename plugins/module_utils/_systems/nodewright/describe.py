"""Internal: a rollout's state for people and for playbooks."""

from __future__ import annotations

from dataclasses import asdict

from ..._core.data import Object, dig
from ..._core.errors import listed
from ..._core.names import TENANT_LABEL
from ..._kube.client import Kube
from ..._kube.diagnose import diagnose
from ..._kube.kinds import POD
from ..._kube.objects import is_ours, is_terminating, labels_of, name_of, selector
from .fleet import Fleet, Node
from .ownership import is_aicr
from .pods import Drains, Fate

_MOST_FAILURES = 3


class Report:
    def __init__(self, kube: Kube, fleet: Fleet) -> None:
        self._kube, self.fleet = kube, fleet
        drains = Drains(kube, fleet)
        self._fates = {node.name: drains.fates(node.name) for node in fleet.unfinished if _is_draining(node)}
        self.blockers: list[Fate] = [fate for fates in self._fates.values() for fate in fates if fate.reason]

    @property
    def status(self) -> str:
        """The rollout's status. NodeWright's is `complete` for no nodes, `unknown` if one failed and others wait."""
        fleet = self.fleet
        if is_terminating(fleet.resource):
            return "deleting"
        if fleet.hold or not fleet.nodes:
            return fleet.hold or "no_nodes"
        if fleet.is_finished or fleet.has_failed:
            return "complete" if fleet.is_finished else "erroring"
        return "blocked" if self.blockers or any(node.untolerated for node in fleet.unfinished) else "in_progress"

    @property
    def progress(self) -> str:
        """A one-line summary, such as `5/32 nodes, gpu-07 draining`."""
        nodes, unfinished = self.fleet.nodes, self.fleet.unfinished
        busy = [node for node in unfinished if self.activity(node) != "waiting"]
        busy.sort(key=lambda node: (node.is_ignored, not node.has_failed, node.name not in self._fates))
        doing = [listed([f"{node.name} {self.activity(node)}" for node in busy])] if busy else []
        return ", ".join([f"{len(nodes) - len(unfinished)}/{len(nodes)} nodes", *doing])

    def activity(self, node: Node) -> str:
        if not node.pending:
            return "done"
        if node.is_ignored:
            return "ignored"
        blockers = [str(fate) for fate in self._fates.get(node.name, []) if fate.reason]
        if node.has_failed:
            stages = [f"in {each['name']} {each['version']} at stage {each['stage']}" for each in node.failures]
            return " ".join(["failed", listed(stages or [f"to drain {each}" for each in blockers])]).strip()
        if node.untolerated:
            return f"blocked by taint {listed(node.untolerated)}, which is not in tolerations"
        if blockers:
            return f"blocked by {listed(blockers, 3)}"
        if self._fates.get(node.name):
            return "draining"
        if node.status != "in_progress":
            return "waiting"
        started = [entry for entry in map(node.entry, node.pending) if entry]
        return f"at stage {started[0]['stage']} of {started[0]['name']}" if started else "starting"

    def failure_logs(self, namespace: str) -> str:
        reports = []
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


def _is_draining(node: Node) -> bool:
    """Say whether a node is draining. Being in the batch counts: old operators save no cordon while eviction fails."""
    is_picked = node.name in dig(node.fleet.resource, "status.nodePriority", {}) or node.status == "in_progress"
    is_due = any(node.fleet.interrupts(package) for package in node.pending)
    return is_due and not node.is_ignored and (node.is_cordoned or is_picked)
