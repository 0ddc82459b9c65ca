"""Internal: reading the common parts of Kubernetes objects."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping

from .._core.data import Object, dig
from .._core.names import MANAGED_BY_LABEL, MANAGER


def name_of(item: Object) -> str:
    return str(item["metadata"]["name"])


def namespace_of(item: Object) -> str | None:
    namespace: str | None = item["metadata"].get("namespace")
    return namespace


def full_name(item: Object) -> str:
    return "/".join(filter(None, (namespace_of(item), name_of(item))))


def labels_of(item: Object | None) -> dict[str, str]:
    return dict(dig(item, "metadata.labels", {}))


def annotations_of(item: Object | None) -> dict[str, str]:
    return dict(dig(item, "metadata.annotations", {}))


def is_ours(item: Object) -> bool:
    return labels_of(item).get(MANAGED_BY_LABEL) == MANAGER


def is_terminating(item: Object) -> bool:
    return bool(dig(item, "metadata.deletionTimestamp"))


def condition(item: Object, condition_type: str) -> Object:
    return next((c for c in dig(item, "status.conditions", []) if c.get("type") == condition_type), {})


def selector(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in sorted(labels.items()))


def secret_data(secret: Object | None) -> dict[str, bytes]:
    return {key: base64.b64decode(value or "") for key, value in dig(secret, "data", {}).items()}


def secret_texts(secret: Object | None) -> dict[str, str]:
    return {key: value.decode() for key, value in secret_data(secret).items()}


def encoded(data: Mapping[str, str]) -> dict[str, str]:
    return {key: base64.b64encode(value.encode()).decode() for key, value in data.items()}


def token_claims(token: str) -> Object:
    """Return a JWT's claims, unverified, or an empty mapping if the token is not a JWT."""
    try:
        return dict(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "==")))
    except (IndexError, TypeError, ValueError):
        return {}


def items_of(document: Object) -> list[Object]:
    """Return the objects in a List or a typed list such as RoleList, or else the document itself."""
    kind = str(dig(document, "kind"))
    if kind != "List" and not (kind.endswith("List") and isinstance(document.get("items"), list)):
        return [document]
    implied = {} if kind == "List" else {"apiVersion": document.get("apiVersion"), "kind": kind.removesuffix("List")}
    return [{**implied, **item} if isinstance(item, dict) else item for item in dig(document, "items", [])]


def matches(label_selector: Object, labels: Mapping[str, str]) -> bool:
    def holds(term: Object) -> bool:
        found = labels.get(term["key"]) in term["values"] if term.get("values") else term["key"] in labels
        return found == (term["operator"] in ("In", "Exists"))

    is_subset = dig(label_selector, "matchLabels", {}).items() <= labels.items()
    return is_subset and all(map(holds, dig(label_selector, "matchExpressions", [])))
