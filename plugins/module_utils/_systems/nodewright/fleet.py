"""Internal: the progress of a resource's nodes. Their annotations are the authority; the status only mirrors them."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._core.names import DOMAIN
from ..._kube.broken_nodes import is_broken
from ..._kube.drain import is_down
from ..._kube.objects import annotations_of, condition, is_terminating, labels_of, matches, name_of
from ..._kube.placement import tolerates
from .api import NODEWRIGHT, SKYHOOK, Api, Operator
from .packages import interrupts_of

NOTES_RESETS = f"{DOMAIN}/notes-resets"
"""The annotation of a resource whose nodes have recorded every package reset since its creation."""
_INTERRUPT_STAGES = ("interrupt", "uninstall-interrupt")
_MOST_RESTARTS = 3


def reset_key(resource: str) -> str:
    """Name the node annotation that lists the resource's packages which a node has had, but was made to forget."""
    return f"{DOMAIN}/reset_{resource}"


class Fleet:
    """One resource and the nodes that it selects."""

    def __init__(self, api: Api, resource: Object, nodes: Iterable[Object], operator: Operator | None = None) -> None:
        # A caller that has not looked the operator up gets the newest that serves this API.
        self.operator = operator or (Operator() if api == SKYHOOK else Operator(version=(1, 0)))
        self.api, self.resource, self.name = api, resource, name_of(resource)
        self.spec: Object = dig(resource, "spec", {})
        self.packages: Object = dig(self.spec, "packages", {})
        selector = dig(self.spec, "nodeSelectors", {})
        self.nodes: list[Node] = []
        self.unselected: list[Node] = []
        for node in nodes:
            (self.nodes if matches(selector, labels_of(node)) else self.unselected).append(Node(self, node))

    def is_set(self, switch: str) -> bool:
        return annotations_of(self.resource).get(self.api.key(switch)) == "true"

    @property
    def notes_resets(self) -> bool:
        """Say whether a node with neither a record nor a note of a package has surely never had it."""
        return NOTES_RESETS in annotations_of(self.resource)

    @property
    def hold(self) -> str | None:
        return "disabled" if self.is_set("disable") else "paused" if self.is_set("pause") else None

    def interrupts(self, package: str) -> list[Object]:
        edited = () if self.is_leaving(package) else dig(self.resource, "status.configUpdates", {}).get(package)
        return interrupts_of(self.packages[package], edited or ())

    def is_leaving(self, package: str) -> bool:
        uninstall = dig(self.packages[package], "uninstall", {})
        return bool(uninstall.get("enabled") and (uninstall.get("apply") or is_terminating(self.resource)))

    @property
    def unfinished(self) -> list[Node]:
        return [node for node in self.nodes if node.pending]

    @property
    def failed(self) -> list[Node]:
        return [node for node in self.unfinished if node.has_failed and not node.is_ignored]

    @property
    def stopped(self) -> list[str]:
        """The compartments that start no more batches."""
        compartments = dig(self.resource, "status.compartmentStatuses", {})
        return sorted(name for name, status in compartments.items() if dig(status, "batchState.shouldStop"))

    def batch_state(self, compartment: str) -> Object:
        return dict(dig(dig(self.resource, "status.compartmentStatuses", {}).get(compartment), "batchState", {}))

    @property
    def is_stopped(self) -> bool:
        """Whether a compartment has stopped, other than for a reboot that the operator took for a failure."""
        return bool(self.stopped) and not any(node.is_misjudged for node in self.nodes)

    @property
    def has_failed(self) -> bool:
        return bool(self.failed or (self.is_stopped and self.unfinished))

    @property
    def is_acknowledged(self) -> bool:
        """Whether the status reflects this spec. status.observedGeneration cannot tell: it may never catch up."""
        ready = condition(self.resource, "Ready")
        if not ready and self.api == SKYHOOK:
            # Not its conditions: it may save none for as long as the first eviction is refused.
            return bool(dig(self.resource, "status.status"))
        return bool(ready.get("observedGeneration") == self.resource["metadata"]["generation"])

    @property
    def is_finished(self) -> bool:
        """Whether all are done that are not passed over. Only the ConfigMaps can show an edit that has not run."""
        if not self.is_acknowledged or any(not node.is_passed_over for node in self.unfinished):
            return False
        is_ready = condition(self.resource, "Ready").get("status", "True") == "True"
        is_complete = is_ready and dig(self.resource, "status.status") == "complete"
        return bool(self.unfinished) or (is_complete and not any(node.is_cordoned for node in self.nodes))


@dataclass(frozen=True)
class Node:
    fleet: Fleet
    object: Object

    @property
    def name(self) -> str:
        return name_of(self.object)

    def key(self, word: str) -> str:
        return self.fleet.api.key(f"{word}_{self.fleet.name}")

    @property
    def status(self) -> str:
        return annotations_of(self.object).get(self.key("status"), "unknown")

    @property
    def entries(self) -> dict[str, Object]:
        """The operator's record of each package on this node, keyed by NAME|VERSION."""
        try:
            return dict(json.loads(annotations_of(self.object).get(self.key("nodeState")) or "{}") or {})
        except (ValueError, TypeError):
            raise Failure(
                f"node {self.name} has a malformed annotation {self.key('nodeState')}", "remove it."
            ) from None

    def entry(self, package: str) -> Object:
        return self.entries.get(f"{package}|{self.fleet.packages[package]['version']}", {})

    def has_run(self, package: str) -> bool:
        """Say whether the node has a record of the package, in any version."""
        return any(entry.get("name") == package for entry in self.entries.values())

    @property
    def reset_packages(self) -> set[str]:
        return set(filter(None, annotations_of(self.object).get(reset_key(self.fleet.name), "").split(",")))

    @property
    def pending(self) -> list[str]:
        return [package for package in self.fleet.packages if not self._has_finished(package)]

    def _has_finished(self, package: str) -> bool:
        entry = self.entry(package)
        if self.fleet.is_leaving(package):
            return not entry
        last_stage = "post-interrupt" if self.fleet.interrupts(package) else "config"
        return (entry.get("stage"), entry.get("state")) == (last_stage, "complete")

    @property
    def failures(self) -> list[Object]:
        return [entry for entry in self.entries.values() if entry.get("state") == "erroring"]

    @property
    def has_failed(self) -> bool:
        """Whether the node has failed. Errors on a node in progress are only retries, and a pause hides its status."""
        is_erroring = self.status == "erroring" or (self.status in ("paused", "disabled") and bool(self.failures))
        return is_erroring and not self.is_misjudged

    @property
    def is_rebooting(self) -> bool:
        """Whether the node is at a reboot, and no other step has failed there."""
        packages = [name for name in self.pending for each in self.fleet.interrupts(name) if each["type"] == "reboot"]
        reboots = [each for each in map(self.entry, packages) if each.get("stage") in _INTERRUPT_STAGES]
        return bool(reboots) and all(failure in reboots for failure in self.failures)

    @property
    def is_misjudged(self) -> bool:
        """Whether any failure here is only a shutdown that killed the agent. A reboot that fails keeps restarting."""
        has_retried = any(failure.get("restarts", 0) >= _MOST_RESTARTS for failure in self.failures)
        return self.fleet.operator.is_before(20) and self.is_rebooting and not has_retried

    @property
    def is_down(self) -> bool:
        return is_down(self.object) and not self.is_rebooting

    @property
    def is_picked(self) -> bool:
        """Whether the node is in the current batch."""
        return self.name in dig(self.fleet.resource, "status.nodePriority", {})

    @property
    def is_cordoned(self) -> bool:
        return self.key("cordon") in annotations_of(self.object)

    @property
    def is_ignored(self) -> bool:
        return labels_of(self.object).get(self.fleet.api.key("ignore")) == "true"

    @property
    def is_passed_over(self) -> bool:
        """Whether no task waits for this node. A cleaning, which is for one held node alone, does wait for it."""
        is_away = self.is_down and is_broken(self.object) and not self.is_picked and len(self.fleet.nodes) > 1
        return self.is_ignored or is_away

    @property
    def untolerated(self) -> list[str]:
        """The keys of the taints that keep the packages off this node."""
        as_pod = {"spec": {"tolerations": dig(self.fleet.spec, "additionalTolerations", [])}}
        taints = [taint for taint in dig(self.object, "spec.taints", []) if not tolerates(as_pod, taint)]
        passed = {"node.kubernetes.io/unschedulable"}
        if self.fleet.spec.get("runtimeRequired"):
            passed |= {NODEWRIGHT.group, SKYHOOK.group}
        return [taint["key"] for taint in taints if taint["key"] not in passed]
