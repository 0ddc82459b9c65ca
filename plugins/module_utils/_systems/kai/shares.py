"""Internal: convert a queue's GPU, CPU and memory quotas, limits and weights to KAI's units."""

from __future__ import annotations

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from ..._core.data import Object, dig
from ..._core.errors import Failure, shown
from ..._core.quantity import as_quantity

UNLIMITED = -1
RESOURCES = ("gpu", "cpu", "memory")

_FIELDS = {"quota": "quota", "limit": "limit", "weight": "overQuotaWeight"}
# KAI counts devices, millicores and decimal megabytes.
_PER_UNIT = {"gpu": Decimal(1), "cpu": Decimal(1000), "memory": Decimal("0.000001")}
_EXAMPLES = {"gpu": "4 or 0.5", "cpu": "16 or 500m", "memory": "64Gi or 500M"}
_LARGEST = 10**12


def amount(what: str, resource: str, value: object, *, may_be_unlimited: bool = True) -> float:
    """Convert a quantity, or the word unlimited, to KAI's unit for the resource."""
    if may_be_unlimited and str(value).strip().lower() == "unlimited":
        return UNLIMITED
    quantity = as_quantity(value)
    if quantity is None or quantity < 0:
        examples = _EXAMPLES[resource] + (", or unlimited" if may_be_unlimited else "")
        raise Failure(f"{what} is {shown(value)}", f"write an amount of zero or more, like {examples}.")
    if resource != "memory" and re.search(r"([MGTPE]|[KMGTPE]i)$", str(value).strip()):
        raise Failure(f"{what} is {shown(value)}, which has a unit of memory", f"write it like {_EXAMPLES[resource]}.")
    if resource == "gpu" and str(value).strip().endswith("m") and 0 < quantity < Decimal("0.01"):
        raise Failure(f"{what} is {shown(value)}, which means {plain(quantity)} of one GPU", "write it like 4 or 0.5.")
    converted = quantity * _PER_UNIT[resource]
    if resource == "memory" and 0 < converted < 1:
        raise Failure(f"{what} is {shown(value)}, which is under one megabyte", "add a unit, as in 64Gi.")
    if converted > _LARGEST:
        raise Failure(f"{what} is {shown(value)}, more than any cluster has", "lower it.")
    return plain(converted)


def weight(what: str, value: object) -> float:
    quantity = as_quantity(value)
    if quantity is None or not 0 <= quantity <= _LARGEST:
        raise Failure(f"{what} is {shown(value)}", "write a number, zero or more, like 1.")
    return plain(quantity)


def plain(number: Decimal) -> float:
    """Convert a Decimal to an int or a float, so that whole numbers stay whole in JSON and in messages."""
    return int(number) if number == number.to_integral_value() else float(number)


def share(quota: float, limit: float = UNLIMITED, weight: float = 1) -> Object:
    return {"quota": quota, "limit": limit, "overQuotaWeight": weight}


def parse_share(what: str, resource: str, given: Mapping[str, Any]) -> dict[str, float]:
    """Return KAI's fields for the quota, limit and weight that were given."""
    return {
        field: weight(f"{what}.{key}", given[key]) if key == "weight" else amount(f"{what}.{key}", resource, given[key])
        for key, field in _FIELDS.items()
        if given.get(key) is not None
    }


def complete_shares(given: Object, live: Object | None) -> Object:
    """Fill in each quota, limit and weight from the live queue or defaults: KAI reads a missing limit as zero."""
    shares = {}
    for resource in RESOURCES:
        own = given.get(resource, {})
        if live is None:
            limit = own.get("limit", UNLIMITED)
            # With no CPU or memory quota every pod is over quota, and a GPU guarantee could never be reclaimed.
            needs_quota = resource != "gpu" and dig(given, "gpu.quota", 0) != 0
            rest = {"quota": limit if needs_quota else 0, "limit": limit, "overQuotaWeight": 1}
        else:
            rest = {field: dig(live, f"{resource}.{field}", 0) for field in _FIELDS.values()}
        shares[resource] = {**rest, **own}
        _check_quota_within_limit(resource, shares[resource])
    return shares


def exceeds(quota: float, limit: float) -> bool:
    return limit != UNLIMITED and (quota == UNLIMITED or quota > limit)


def _check_quota_within_limit(resource: str, own: Object) -> None:
    if exceeds(own["quota"], own["limit"]):
        quota, limit = (_spelt(resource, own[key]) for key in ("quota", "limit"))
        raise Failure(
            f"{resource}.quota ({quota}) is above {resource}.limit ({limit})", "lower one or raise the other."
        )


def _spelt(resource: str, number: float) -> str:
    return "unlimited" if number == UNLIMITED else f"{number}{ {'cpu': 'm', 'memory': 'M'}.get(resource, '') }"
