"""Small helpers for Kubernetes objects held as plain dictionaries."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

Json = dict[str, Any]
Key = tuple[str, str]
"""Namespace (empty if there is none) and name."""

STEERING = "lab.gpufleet.io/"
_SUFFIXES = {"n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1.0}
_SUFFIXES |= {letter: 1000.0**power for power, letter in enumerate("kMGTPE", 1)}
_SUFFIXES |= {f"{letter}i": 1024.0**power for power, letter in enumerate("KMGTPE", 1)}


def dig(value: Any, path: str, default: Any = None) -> Any:
    """Follow a dotted path; a missing or null step gives the default."""
    for step in path.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return default if value is None else value


def key_of(obj: Json) -> Key:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def name_of(obj: Json) -> str:
    return str(obj["metadata"]["name"])


def uid_of(obj: Json) -> str:
    return str(obj["metadata"]["uid"])


def labels(obj: Json) -> dict[str, str]:
    return dict(dig(obj, "metadata.labels", {}))


def annotations(obj: Json) -> dict[str, str]:
    return dict(dig(obj, "metadata.annotations", {}))


def deleting(obj: Json) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def finished(pod: Json) -> bool:
    return dig(pod, "status.phase") in ("Succeeded", "Failed")


def containers(pod: Json) -> list[Json]:
    return [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]]


def has_labels(obj: Json, wanted: Mapping[str, str]) -> bool:
    return wanted.items() <= labels(obj).items()


def selects(selector: Json, values: Mapping[str, str]) -> bool:
    """Evaluate a label selector, or a node selector term without fields."""

    def holds(term: Json) -> bool:
        found = values.get(term["key"]) in term["values"] if term.get("values") else term["key"] in values
        return found == (term["operator"] in ("In", "Exists"))

    equal = dig(selector, "matchLabels", {}).items() <= values.items()
    return equal and all(map(holds, dig(selector, "matchExpressions", [])))


def tolerates(tolerations: list[Json], taint: Json) -> bool:
    return any(
        toleration.get("effect", "") in ("", taint["effect"])
        and toleration.get("key", "") in ("", taint["key"])
        and (toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", ""))
        for toleration in tolerations
    )


def reference(obj: Json) -> Json:
    """The fields that owner references, claim references and events have in common."""
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "name": name_of(obj), "uid": uid_of(obj)}


def changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> Json:
    """The merge patch that turns one mapping into another."""
    patch: Json = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        if value != old.get(key):
            nested = isinstance(value, dict) and isinstance(old.get(key), dict)
            patch[key] = changes(old[key], value) if nested else value
    return patch


def quantity(text: str) -> float:
    match = re.fullmatch(r"(.*[\d.])([a-zA-Z]*)", text)
    if not match:
        raise ValueError(f"{text!r} is not a quantity")
    return float(match[1]) * _SUFFIXES[match[2]]


def steering(obj: Json, name: str) -> str | None:
    """The value of an annotation by which tests steer a stand-in."""
    return annotations(obj).get(STEERING + name)


def steering_seconds(obj: Json, name: str) -> float:
    return float(steering(obj, name) or 0)


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
