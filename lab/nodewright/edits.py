"""What edits start. As upstream, an upgrade, a changed file or an uninstall starts on every node at once."""

import re

from ..objects import Json, reference
from .model import Rollout


def start_upgrades_and_uninstalls(rollout: Rollout) -> None:
    for node in rollout.nodes:
        for entry in node.entries.values():
            package = entry["name"]
            if package not in rollout.packages:
                continue
            if _numbers(entry["version"]) < _numbers(rollout.packages[package]["version"]) and not node.entry(package):
                node.record(package, "upgrade", "in_progress")
                node.status = "in_progress"
            elif rollout.is_leaving(package) and entry["state"] == "complete" and "uninstall" not in entry["stage"]:
                node.record(package, "uninstall", "in_progress")
                node.status = "in_progress"


def start_config_edits(rollout: Rollout, existing: dict[str, Json], namespace: str) -> list[Json]:
    """The ConfigMaps to write. An edit is held back until every node has finished the package."""
    writes = []
    for package, spec in rollout.packages.items():
        name, files = f"{rollout.name}-{package}-{spec['version']}".lower(), spec.get("configMap")
        old = existing.get(name)
        if not files or old == files or rollout.is_leaving(package):
            continue
        if old is not None:
            if not all(node.has_finished(package) for node in rollout.nodes):
                continue
            rollout.status.setdefault("configUpdates", {})[package] = [f for f in files if files[f] != old.get(f)]
            for node in rollout.nodes:
                node.record(package, "config", "in_progress")
                node.status = "in_progress"
        metadata = {
            "namespace": namespace,
            "name": name,
            "labels": {f"{rollout.generation.group}/name": rollout.name},
            "ownerReferences": [reference(rollout.resource)],
        }
        writes.append({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": files})
    return writes


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version.partition("-")[0])]
