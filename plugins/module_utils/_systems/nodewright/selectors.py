"""Internal: label selectors, from a module's options."""

from __future__ import annotations

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.names import check_label_key, checked_labels

EXPRESSIONS: Object = {
    "type": "list",
    "elements": "dict",
    "options": {
        "key": {"type": "str", "required": True, "no_log": False},
        "operator": {"type": "str", "required": True, "choices": ["In", "NotIn", "Exists", "DoesNotExist"]},
        "values": {"type": "list", "elements": "raw"},
    },
}


def label_selector(options: Object, labels: str, expressions: str, where: str = "") -> Object:
    """Build a label selector from the two options with these names. It is empty if neither is set."""
    selector = {
        "matchLabels": checked_labels(where + labels, options.get(labels) or {}),
        "matchExpressions": [_expression(where + expressions, each) for each in options.get(expressions) or []],
    }
    return {key: value for key, value in selector.items() if value}


def _expression(what: str, given: Object) -> Object:
    key, operator = check_label_key(what, given["key"]), given["operator"]
    values = [checked_labels(what, {key: value})[key] for value in given.get("values") or []]
    if bool(values) != (operator in ("In", "NotIn")):
        raise Failure(f"{what}: {key} {operator} {'takes no values; remove them' if values else 'needs values'}.")
    return {"key": key, "operator": operator, **({"values": values} if values else {})}
