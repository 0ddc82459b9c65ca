"""One NodeWright resource and its nodes, as a pass of the operator sees and edits them."""

import copy
import json
from dataclasses import dataclass
from fnmatch import fnmatchcase

from ..kube import Resource
from ..objects import Json, annotations, deleting, dig, labels, name_of, selects, tolerates

CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
_WEAKEST_FIRST = ["noop", "service", "restartAllServices", "reboot"]


@dataclass(frozen=True)
class Generation:
    group: str
    singular: str

    @property
    def kind(self) -> Resource:
        return Resource(f"{self.group}/v1alpha1", f"{self.singular}s")

    @property
    def policies(self) -> Resource:
        return Resource(f"{self.group}/v1alpha1", "deploymentpolicies")

    @property
    def is_old(self) -> bool:
        """The old group behaves as v0.15 does. The new one has the fixes in the release notes up to v0.20."""
        return self.singular == "skyhook"


GENERATIONS = (Generation("nodewright.nvidia.com", "nodewright"), Generation("skyhook.nvidia.com", "skyhook"))


class Rollout:
    """`status` and the nodes are edited in place, and saved at the end of the pass."""

    def __init__(self, generation: Generation, resource: Json, nodes: list[Json]) -> None:
        self.generation, self.resource, self.name = generation, resource, name_of(resource)
        self.spec: Json = resource["spec"]
        self.status: Json = copy.deepcopy(resource.get("status", {}))
        self.packages: dict[str, Json] = self.spec.get("packages", {})
        chosen = [node for node in nodes if selects(self.spec.get("nodeSelectors", {}), labels(node))]
        chosen.sort(key=lambda node: (node["metadata"]["creationTimestamp"], name_of(node)))
        self.nodes = [Node(self, node) for node in chosen]

    def flag(self, name: str) -> bool:
        return annotations(self.resource).get(f"{self.generation.group}/{name}") == "true"

    def entry_key(self, package: str) -> str:
        return f"{package}|{self.packages[package]['version']}"

    def is_leaving(self, package: str) -> bool:
        uninstall = self.packages[package].get("uninstall", {})
        return bool(uninstall.get("enabled") and (uninstall.get("apply") or deleting(self.resource)))

    def interrupts(self, package: str) -> list[str]:
        """The types of a package's interrupts. Once a file has been edited, only the interrupts of files count."""
        spec, edited = self.packages[package], self.status.get("configUpdates", {}).get(package)
        if edited and not self.is_leaving(package):
            patterns = spec.get("configInterrupts", {})
            return [patterns[each]["type"] for file in edited for each in patterns if fnmatchcase(file, each)]
        return [spec["interrupt"]["type"]] if "interrupt" in spec else []

    def strongest(self, packages: list[str]) -> str:
        """The package whose interrupt is run for all of these."""
        return max(sorted(packages), key=lambda each: max(map(_WEAKEST_FIRST.index, self.interrupts(each)), default=0))

    @property
    def is_complete(self) -> bool:
        return all(node.is_complete for node in self.nodes)


class Node:
    def __init__(self, rollout: Rollout, node: Json) -> None:
        self.rollout, self.object, self.name = rollout, node, name_of(node)
        self.annotations: dict[str, str] = node["metadata"].setdefault("annotations", {})
        self.labels: dict[str, str] = node["metadata"].setdefault("labels", {})

    def key(self, word: str) -> str:
        return f"{self.rollout.generation.group}/{word}_{self.rollout.name}"

    @property
    def status(self) -> str:
        return self.annotations.get(self.key("status"), "unknown")

    @status.setter
    def status(self, status: str) -> None:
        self.annotations[self.key("status")] = self.labels[self.key("status")] = status
        if status == "complete":
            self.uncordon()

    @property
    def entries(self) -> dict[str, Json]:
        return dict(json.loads(self.annotations.get(self.key("nodeState"), "{}")))

    def entry(self, package: str) -> Json:
        return self.entries.get(self.rollout.entry_key(package), {})

    def record(self, package: str, stage: str, state: str, restarts: int = 0) -> None:
        spec = self.rollout.packages[package]
        entry = {"name": package, "version": spec["version"], "image": spec["image"], "stage": stage, "state": state}
        entry["restarts"] = restarts
        self.annotations[self.key("nodeState")] = json.dumps(self.entries | {self.rollout.entry_key(package): entry})

    def erase(self, *keys: str) -> None:
        kept = {key: entry for key, entry in self.entries.items() if key not in keys}
        self.annotations[self.key("nodeState")] = json.dumps(kept)

    def has_finished(self, package: str) -> bool:
        entry = self.entry(package)
        if self.rollout.is_leaving(package):
            return not entry
        last = "post-interrupt" if self.rollout.interrupts(package) else "config"
        return (entry.get("stage"), entry.get("state")) == (last, "complete")

    @property
    def is_complete(self) -> bool:
        return all(map(self.has_finished, self.rollout.packages))

    @property
    def is_ignored(self) -> bool:
        return self.labels.get(f"{self.rollout.generation.group}/ignore") == "true"

    @property
    def is_intolerable(self) -> bool:
        tolerations = [{**CORDON, "operator": "Exists"}, *self.rollout.spec.get("additionalTolerations", [])]
        if self.rollout.spec.get("runtimeRequired"):
            tolerations.append({"key": self.rollout.generation.group, "operator": "Exists"})
        return not all(tolerates(tolerations, taint) for taint in dig(self.object, "spec.taints", []))

    def conditions(self) -> list[Json]:
        """Two conditions that are named after the resource. Nothing ever removes them."""
        is_erroring = any(entry["state"] == "erroring" for entry in self.entries.values())
        prefix = f"{self.rollout.generation.group}/{self.rollout.name}"
        facts = {"NotReady": not self.is_complete, "Erroring": is_erroring}
        return [{"type": f"{prefix}/{kind}", "status": str(is_true)} for kind, is_true in facts.items()]

    def cordon(self) -> bool:
        """Say whether it was cordoned already. Somebody else's cordon is not adopted."""
        if self.object["spec"].get("unschedulable"):
            return True
        self.object["spec"]["unschedulable"] = True
        self.annotations[self.key("cordon")] = "true"
        return False

    def uncordon(self) -> None:
        if self.annotations.pop(self.key("cordon"), None):
            self.object["spec"].pop("unschedulable", None)

    def restore(self, saved: Json) -> None:
        for edited, part in ((self.annotations, "annotations"), (self.labels, "labels")):
            edited.clear()
            edited.update(saved["metadata"][part])
        self.object["spec"] = saved["spec"]

    def release(self) -> None:
        """As upstream, leave the record of packages that are still on the host."""
        self.uncordon()
        self.labels.pop(self.key("status"), None)
        self.annotations.pop(self.key("status"), None)
        if not self.entries:
            self.annotations.pop(self.key("nodeState"), None)
