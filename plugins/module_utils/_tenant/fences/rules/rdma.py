"""Internal: the rules that keep RDMA devices from a tenant that was not given them, whoever schedules its pods."""

from __future__ import annotations

import json

from ...._systems.network_operator.devices import MOFED, MOFED_OFF, PREFIX
from .devices import IS_HOSTS_HELPER
from .rule import Rule, setting

MAY_USE = "rdma"
"""The setting. A namespace that lacks it is from before tenant_rdma, and stays open until its own onboarding."""
MUST_DISABLE = "must-disable-mofed"
"""The setting under which a container must set the variable itself, since that wins over its image and envFrom."""
SETS_MOFED = f"c.?env.orValue([]).exists(e, e.name == '{MOFED}')"
IS_EARLIER = """(request.operation == 'UPDATE' && ($old.spec.containers + $old.spec.?initContainers.orValue([])
    + $old.spec.?ephemeralContainers.orValue([])).exists(earlier, earlier.name == c.name))"""

_ASK = "or ask the operator for tenant_rdma: true"


def _at_most(units: int) -> str:
    # The API server refuses a request for a device without an equal limit.
    return f"""$containers.all(c, c.?resources.?limits.orValue({{}}).all(r, !r.startsWith('{PREFIX}')
        || !quantity(string(c.resources.limits[r])).isGreaterThan(quantity('{units}'))))"""


RULES = (
    Rule(
        f"$newPod && {setting(MAY_USE)} == 'false'",
        _at_most(0),
        f"RDMA is off for this cluster: remove each {PREFIX} resource, {_ASK}",
    ),
    Rule(
        f"$newSpec && {setting(MAY_USE)} == 'false'",
        f"""$containers.all(c, c.?env.orValue([]).all(e, e.name != '{MOFED}'
                || (!has(e.valueFrom) && e.?value.orValue('') in {json.dumps(MOFED_OFF)}))
            || {IS_EARLIER})""",
        f"RDMA is off for this cluster, and {MOFED} would add its devices: remove that variable, {_ASK}",
    ),
    Rule(
        f"$newSpec && $nvidiaRuntime && {setting(MUST_DISABLE)} == 'true'",
        f"$containers.all(c, {SETS_MOFED} || {IS_HOSTS_HELPER} || {IS_EARLIER})",
        "RDMA is off for this cluster, and under an NVIDIA runtime class an image could add its devices: "
        f"set {MOFED}=disabled in each container, {_ASK}",
    ),
    Rule(
        f"$newPod && $sharesNodes && {setting(MAY_USE)} == 'true'",
        _at_most(1),
        f"one unit of an {PREFIX} resource gives all its adapters, and more only keep others off the node: ask for 1",
    ),
)
