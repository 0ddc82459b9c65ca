"""Internal: recognise a node that NVSentinel is repairing. Lifting its cordon would cancel that repair."""

from __future__ import annotations

from .._core.data import Object
from .objects import annotations_of, labels_of

STATE_LABEL = "dgxc.nvidia.com/nvsentinel-state"
_EVENT = "quarantineHealthEvent"


def is_under_repair(node: Object | None) -> bool:
    return STATE_LABEL in labels_of(node) or _EVENT in annotations_of(node)
