"""Internal: bandwidths, which nccl-tests gives in gigabytes and perftest in gigabits each second."""

from __future__ import annotations

import re
from dataclasses import dataclass
from decimal import Decimal

from ..._core.errors import Failure, shown

GIGABYTES, GIGABITS = "GB/s", "Gb/s"
NUMBER = r"[0-9]{1,12}(?:\.[0-9]{1,12})?"

_PREFIXES = {"M": 10**6, "G": 10**9, "T": 10**12, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}
_WRITTEN = re.compile(rf"({NUMBER}) *([MGT]i?)(B|b|bit)(?:/s|/sec|ps)")


@dataclass(frozen=True, order=True)
class Bandwidth:
    bits_per_second: Decimal

    def spelt(self, unit: str) -> str:
        number = f"{self.bits_per_second / bandwidth('', f'1 {unit}').bits_per_second:.2f}"
        return f"{number.rstrip('0').rstrip('.')} {unit}"


def bandwidth(what: str, value: object) -> Bandwidth:
    """Read a number with its unit. The case of the B decides between bytes and bits, so it is never guessed."""
    found = _WRITTEN.fullmatch(str(value).strip())
    if not found:
        raise Failure(
            f"{what} is {shown(value)}, which is not a number with a unit",
            f"write it like 460 {GIGABYTES} (gigabytes) or 380 {GIGABITS} (gigabits). They differ eightfold.",
        )
    return Bandwidth(Decimal(found[1]) * _PREFIXES[found[2]] * (8 if found[3] == "B" else 1))


def pass_mark(what: str, value: object) -> Bandwidth:
    if not (mark := bandwidth(what, value)).bits_per_second:
        raise Failure(f"{what} is 0, which any node would pass", "write what a healthy node reaches, less a margin.")
    return mark
