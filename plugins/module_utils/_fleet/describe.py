"""Internal: tenants as tenant_info returns them."""

from __future__ import annotations

from .._core.data import Object
from .._core.run import Run
from .._core.stored import Damaged
from .._kube.client import Kube
from .._state.claim import Claim
from .._state.ledger import Ledger
from .._state.tenant_record import printable_records, read_record
from .._tenant.input.variables import PREFIX


def describe_tenants(kube: Kube, run: Run, only: str | None) -> list[Object]:
    claims = Ledger(kube, run).claims()
    return [_describe(kube, run, name, claims[name]) for name in sorted(claims) if not only or name == only]


def _describe(kube: Kube, run: Run, name: str, claim: Claim) -> Object:
    record = None
    try:
        record = read_record(kube, name)
    except Damaged as damage:
        run.warn(str(damage))
    spec = printable_records(None, record)[1] if record else {}
    return {
        "name": name,
        **{key: getattr(claim, key) for key in ("isolation", "department", "gpus", "nodes", "closing")},
        "node_pools": claim.pools,
        "state": "paused" if claim.paused else "present",
        "runai": claim.runai or None,
        "pkey": f"{claim.pkey:#x}" if claim.pkey else None,
        "origin": spec.pop("origin", None),
        "variables": {PREFIX + key: value for key, value in spec.items()},
    }
