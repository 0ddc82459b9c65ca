"""Internal: the nodes of a dedicated tenant that asks for a number of them."""

from __future__ import annotations

from ..._core.errors import Failure
from ..._core.input import labels, whole_number
from ..layer import Layer


def _count(what: str, value: object) -> int:
    if not (count := whole_number(what, value)):
        raise Failure(f"{what} is 0", "write 1 or more, or offboard the tenant.")
    return count


class CountedNodes(Layer):
    variables = {"node_count": _count, "node_selector": labels}
