"""Internal: parse and format port GUIDs, in the forms that people type."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ...._core.errors import Failure, listed
from .pkeys import items

MOST_GUIDS = 32768

_FORMS = r"0x[0-9a-f]{1,16}|[0-9a-f]{16}|(0x)?([0-9a-f]{4}(:[0-9a-f]{4}){3}|[0-9a-f]{2}(:[0-9a-f]{2}){7})"
# YAML reads 16 unquoted digits as octal or decimal, and pairs with colons as base 60. Other numbers began with 0x.
_OCTAL_OR_BASE_60 = range(100 * 60**7)
_DECIMAL = range(10**15, 10**16)


def parse_guid(what: str, value: object) -> int:
    if isinstance(value, int) and 0 < value < 2**64 and value not in _OCTAL_OR_BASE_60 and value not in _DECIMAL:
        return int(value)
    if isinstance(value, (int, float)):
        raise Failure(f"{what} has a GUID that YAML turned into the number {value}", "quote it.")
    typed = str(value).strip().lower()
    guid = int(typed.replace(":", ""), 16) if re.fullmatch(_FORMS, typed) else 0
    if not guid:
        raise Failure(
            f"{what} has {str(value)[:40]!r}, which is not a GUID",
            'write 16 hexadecimal digits, as in "0x0002c90300a1b2c3".',
        )
    return guid


def parse_guids(what: str, value: object) -> list[int]:
    typed = items(value)
    if len(typed) > MOST_GUIDS:
        raise Failure(f"{what} has {len(typed)} GUIDs", f"give at most {MOST_GUIDS}.")
    return sorted({parse_guid(what, item) for item in typed})


def format_guid(guid: int) -> str:
    return f"0x{guid:016x}"


def format_guids(guids: Iterable[int]) -> list[str]:
    return [format_guid(guid) for guid in sorted(guids)]


def some_guids(guids: Iterable[int]) -> str:
    """Format GUIDs as a short list for a message."""
    return listed(format_guids(guids))
