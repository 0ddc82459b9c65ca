"""Internal: tell the commas in an LDAP name, such as CN=admins,OU=Groups,DC=example, from those in a list."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .errors import Failure, shown

_PART = re.compile(r"\s*([A-Za-z][A-Za-z0-9]*) ?=.+")
_ANOTHER_NAME = re.compile(r"(?<!\\);|[^,+\s]\s+(cn|uid) ?=", re.IGNORECASE)
_STOCK_CONTAINERS = {"cn=users", "cn=builtin", "cn=groups", "cn=accounts"}
"""The built-in containers of Active Directory and FreeIPA, which start with cn= as entries do."""
_OF_AN_ENTRY = {"cn", "uid"}
_OF_A_CONTAINER = {"ou", "dc", "o", "l", "st", "c"}


def holds_directory_name(what: str, line: str) -> bool:
    """Tell whether a line with commas is one directory name. Refuse one that may be several names."""
    kinds = [_kind(part) for part in re.split(r"(?<!\\),", line) if part.strip()]
    if "," not in line or not {*kinds} & (_OF_AN_ENTRY | _OF_A_CONTAINER):
        return False
    starts_again = any(
        (before in _OF_A_CONTAINER and kind in _OF_AN_ENTRY) or (before == "dc" and kind != "dc")
        for before, kind in zip(kinds, kinds[1:])
    )
    if starts_again or not all(kinds) or kinds[-1] not in _OF_A_CONTAINER or line.rstrip().endswith(","):
        raise Failure(
            f"{what} has {shown(line)}, where a comma may end a name or be part of a directory name",
            "write one name on each line, or a list with each name in quotes.",
        )
    return True


def check_not_split(what: str, names: Sequence[str]) -> None:
    """Refuse the pieces that YAML makes of an unquoted directory name in [brackets]."""
    for before, name in zip(names, names[1:]):
        is_container = _kind(name) in _OF_A_CONTAINER or name.lower() in _STOCK_CONTAINERS
        holds_a_user = (_kind(before), _kind(name)) == ("uid", "cn")
        if "," not in before + name and _kind(before) and (is_container or holds_a_user):
            raise Failure(
                f"{what} has {shown(before)} and {shown(name)}, which look like pieces of one directory name",
                "put the whole name in quotes.",
            )


def check_not_joined(what: str, name: str) -> None:
    """Refuse a directory name that another name follows after a semicolon or a space."""
    if _kind(name) in _OF_AN_ENTRY | _OF_A_CONTAINER and _ANOTHER_NAME.search(name):
        raise Failure(f"{what} has {shown(name)}, which looks like several names", "write one name on each line.")


def _kind(part: str) -> str:
    found = _PART.fullmatch(part)
    return found[1].lower() if found else ""
