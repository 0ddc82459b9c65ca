"""Internal: which model of GPU a node has, as GPU Feature Discovery labels it."""

from __future__ import annotations

import re

from ..._core.data import Object
from ..._kube.objects import labels_of

PRODUCT = "nvidia.com/gpu.product"


def model_of(node: Object | None) -> str:
    """Return the node's product without the ending that MIG or sharing adds, or an empty string if it has no label."""
    return re.sub(r"-MIG-.*|-SHARED$", "", labels_of(node).get(PRODUCT, ""))
