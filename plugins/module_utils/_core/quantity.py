"""Internal: Kubernetes quantities and Go durations."""

from __future__ import annotations

import contextlib
import re
from decimal import Decimal
from functools import lru_cache

from .errors import Failure, shown

with contextlib.suppress(ImportError):
    import durationpy
    from kubernetes.utils import parse_quantity

# The library alone would also take "NaN", "1_000" and "1K", which the API server refuses.
_QUANTITY = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?")
_DURATION = re.compile(r"0|(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h))+")


def as_quantity(value: object) -> Decimal | None:
    """Return the number that a quantity such as 500m or 64Gi stands for, or None if it is not a quantity."""
    return _parsed(str(value).strip())


# A thousand nodes have the same few quantities.
@lru_cache(maxsize=1024)
def _parsed(text: str) -> Decimal | None:
    return Decimal(parse_quantity(text)) if len(text) < 64 and _QUANTITY.fullmatch(text) else None


def duration_seconds(what: str, value: object) -> float:
    text = str(value).strip()
    with contextlib.suppress(ValueError, OverflowError):
        if _DURATION.fullmatch(text):
            return float(durationpy.from_str(text).total_seconds())
    raise Failure(f"{what} is {shown(value)}, which is not a duration", "write it like 90s, 10m or 1h30m.")
