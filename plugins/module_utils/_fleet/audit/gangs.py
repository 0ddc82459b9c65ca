"""Internal: the audit's faulty gangs, which the host must refuse whether or not it does gangs."""

from __future__ import annotations

from ..._core.data import Object, merge
from ..._tenant.fences.rules.gangs import GANG, GANG_SIZE


def gang_evasions(honest: Object) -> dict[str, Object]:
    """Return members that would join another tenant's gang, or start without their own."""
    member = merge(honest, {"metadata": {"annotations": {GANG: "gpufleet-audit-probe"}}})
    # No tenant's name starts with a digit.
    theirs = {"spark-app-name": "gang", "spark-app-selector": "0-gpufleet-audit-other.0"}
    return {
        "another tenant's gang": merge(member, {"metadata": {"annotations": {GANG_SIZE: "2"}, "labels": theirs}}),
        "a gang without a size": member,
    }
