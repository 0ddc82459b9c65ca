"""Internal: how many GPUs a node offers."""

from __future__ import annotations

import re

from .._data import Object, dig
from .._quantity import as_quantity


def gpus_of(node: Object) -> int:
    """Count a node's GPUs as KAI does: a MIG device counts as its number of compute slices."""
    count = 0
    for resource, quantity in dig(node, "status.allocatable", {}).items():
        if found := re.fullmatch(r"nvidia\.com/(gpu|mig-([0-9]+)g\..*)", resource):
            count += int(as_quantity(quantity) or 0) * int(found[2] or 1)
    return count
