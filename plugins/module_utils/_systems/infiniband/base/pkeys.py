"""Internal: parse partition keys (PKeys) as people type them. Each parser also accepts its own result."""

from __future__ import annotations

import re

from ...._core.errors import Failure

DEFAULT_PARTITION = 0x7FFF
FULL_MEMBER_BIT = 0x8000
DEFAULT_RANGE = "0x1000-0x1fff"
DEFAULT_POOL_PKEY = "0xfff"


def parse_pkey(what: str, value: object) -> int:
    """Parse a tenant's PKey and drop the membership bit: 0x8010 and 0x10 name one partition."""
    typed = str(value).strip().lower()
    # 010 could be meant as hexadecimal, decimal or octal.
    if not re.fullmatch(r"0x[0-9a-f]{1,16}|0|[1-9][0-9]{0,18}", typed):
        raise Failure(
            f"{what} is {str(value)[:40]!r}", "write a PKey in hexadecimal, as in 0x10, or decimal, as in 16."
        )
    number = int(typed, 0)
    pkey = number & ~FULL_MEMBER_BIT
    if pkey == DEFAULT_PARTITION:
        raise Failure(f"{what} is {number:#x}, the default partition, which no tenant may have", "choose another.")
    if not 0 < pkey < DEFAULT_PARTITION:
        raise Failure(f"{what} is {number:#x}, which is out of range", "choose a PKey from 0x1 to 0x7ffe.")
    return pkey


def parse_range(what: str, value: object) -> range:
    """Parse an inclusive range of PKeys, such as 0x1000-0x1fff or [0x1000, 0x1fff]."""
    if isinstance(value, range):
        return value
    ends = value if isinstance(value, (list, tuple)) else re.split(r"\.\.|[-\u2013,]", str(value).strip(" []"))
    if len(ends) != 2:
        raise Failure(f"{what} is {str(value)[:40]!r}", f"write the first and the last PKey, as in {DEFAULT_RANGE}.")
    first, last = (parse_pkey(what, end) for end in ends)
    if first > last:
        raise Failure(f"{what} runs backwards, from {first:#x} to {last:#x}", "put the lower PKey first.")
    return range(first, last + 1)


def parse_pkeys(what: str, value: object) -> list[int]:
    return sorted({parse_pkey(what, item) for item in items(value)})


def items(value: object) -> list[object]:
    """Return the non-empty items of a list, of a single value, or of a string that holds several."""
    if isinstance(value, str):
        value = re.split(r"""[\s,;\[\]"']+""", value)
    return [item for item in (value if isinstance(value, list) else [value]) if item not in (None, "")]


def format_range(pkeys: range) -> str:
    return f"{pkeys[0]:#x}-{pkeys[-1]:#x}"
