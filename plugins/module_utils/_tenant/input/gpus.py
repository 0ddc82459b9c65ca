"""Internal: read tenant_gpus and the queue's caps, each of which is one number or a number for each node pool."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ..._core.errors import Failure, shown, suggestion
from ..._core.input import Reader, dns_label
from ..._state.gpu_quota import check_within_caps, named_caps, named_gpus, named_pools, plain_gpus
from ..._state.spec import TenantSpec
from ..._systems.kai.capacity import DEFAULT_POOL
from ..._systems.kai.shares import UNLIMITED, amount

_FIX = "write a number, or one for each node pool, as in {h100: 16, l40s: 4}."
# What YAML, JSON and Python put around the pairs, which a survey or an INI file passes on as text.
_WRAPPING = re.compile(r"""[{}\[\]"',;]|(?<!\S)-\s""")


def read_gpus(what: str, value: object) -> float | list[dict[str, float]]:
    """Read the guarantee. Node pools come back as a list, since the first matters and a mapping may get sorted."""
    if not _names_pools(value):
        return _guarantee(what, value)
    return [{pool: gpus} for pool, gpus in _by_pool(what, value, _guarantee).items()]


def limits_of(resource: str) -> Reader:
    """Make a reader for a queue's cap on a resource, or for one in each node pool."""
    read = limit_of(resource)
    return lambda what, value: _by_pool(what, value, read) if _names_pools(value) else read(what, value)


def limit_of(resource: str) -> Reader:
    """Make a reader for a cap on a resource, which may be unlimited."""

    def read(what: str, value: object) -> object:
        number = amount(what, resource, value)
        return "unlimited" if number == UNLIMITED else number if resource == "gpu" else str(value).strip()

    return read


def check_gpus(spec: TenantSpec) -> None:
    """Check the guarantee against the cap, as far as that needs no cluster."""
    named = named_gpus(spec)
    given = named or {DEFAULT_POOL: plain_gpus(spec) or 0}
    for variable, pools in named_pools(spec).items():
        if pools and (spec.isolation == "private" or spec.runai):
            raise Failure(
                f"{variable} names node pools of the host's KAI, and this tenant has a scheduler of its own",
                "write a plain number, or remove it.",
            )
        for pool in sorted(pools - given.keys()) if spec.isolation == "shared" else ():
            nearest = suggestion(pool, given, otherwise="")
            raise Failure(
                f"{variable} has node pool {pool}, which tenant_gpus does not give",
                f"add {pool} there, with 0 if the tenant may only borrow. {nearest}",
            )
    if named or not named_caps(spec) or spec.isolation == "shared":
        check_within_caps(spec, given)


def _guarantee(what: str, value: object) -> float:
    gpus = amount(what, "gpu", value, may_be_unlimited=False)
    if 0 < gpus < 0.001:
        raise Failure(f"{what} is {shown(value)}", "write 0, or 0.001 or more.")
    return gpus


def _names_pools(value: object) -> bool:
    if isinstance(value, str):
        return bool(re.search(r"[:=]", value)) and not re.fullmatch(r"[0-9:]+", value.strip())
    return isinstance(value, (Mapping, list))


def _by_pool(what: str, value: object, read: Reader) -> dict[str, Any]:
    if isinstance(value, str) and value.rstrip().endswith(","):
        raise Failure(f"{what} is {shown(value)}, which seems cut short", "with -e, write it without spaces.")
    found: dict[str, Any] = {}
    pairs = [pair for part in (value if isinstance(value, list) else [value]) for pair in _pairs(part)]
    if not pairs or any(len(pair) != 2 for pair in pairs):
        raise Failure(f"{what} is {shown(value)}", _FIX)
    for name, number in pairs:
        pool = dns_label(f"the node pool in {what}", name)
        if pool in found:
            raise Failure(f"{what} has node pool {pool} twice", "keep one.")
        found[pool] = read(f"{what}.{pool}", number)
    return found


def _pairs(part: object) -> list[tuple[object, ...]]:
    """Split a mapping or a text into its pairs. What is no pair comes back with another length."""
    if isinstance(part, Mapping):
        return list(part.items())
    words = " ".join(_WRAPPING.sub(" ", str(part)).split())
    return [tuple(word.split("=")) for word in re.sub(r" ?[:=] ?", "=", words).split()]
