"""Internal: turn the options of the kai_queue module into a request."""

from __future__ import annotations

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.names import check_dns_name, checked_labels
from ..._core.quantity import duration_seconds
from .queue import QueueRequest
from .shares import RESOURCES, parse_share

_FIELDS = {
    "parent": "parentQueue",
    "priority": "priority",
    "display_name": "displayName",
    "preempt_min_runtime": "preemptMinRuntime",
    "reclaim_min_runtime": "reclaimMinRuntime",
}


def queue_request(params: Object) -> QueueRequest:
    # Pods name their queue in a label.
    name = check_dns_name("name", params["name"], longest=63)
    if params["parent"]:
        check_dns_name("parent", params["parent"], longest=63)
    for option in ("preempt_min_runtime", "reclaim_min_runtime"):
        if params[option]:
            duration_seconds(option, params[option])
    if abs(params["priority"] or 0) >= 2**31:
        raise Failure(f"priority is {params['priority']}", "write a number of at most nine digits.")
    given = {field: params[option] for option, field in _FIELDS.items() if params[option] is not None}
    labels = params["labels"] or {}
    return QueueRequest(
        name,
        fields={field: None if value == "" else value for field, value in given.items()},
        shares={resource: parse_share(resource, resource, params[resource] or {}) for resource in RESOURCES},
        labels={**labels, **checked_labels("labels", {k: v for k, v in labels.items() if v is not None})},
    )
