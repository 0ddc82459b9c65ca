"""Internal: Run:ai's two lines. Version 2 comes from JFrog with a token, and version 3 is open source."""

from __future__ import annotations

from ..._core.input import matching

LICENSED, OPEN_SOURCE = "2.26", "3.0"


def is_open_source(version: str) -> bool:
    return version.startswith("3.")


def read_version(what: str, value: object) -> str:
    # YAML reads 2.26 as a number, and 2.30 as 2.3. Of the numbers with one decimal, only 3.0 has one spelling.
    minor = r"\d+" if isinstance(value, str) else r"(0|\d\d+)"
    pattern = rf"v?(2\.\d\d+|3\.{minor})(\.\d+)?"
    return str(matching(pattern, '"3.0", "3.0.20" or "2.26", in quotes')(what, str(value)).removeprefix("v"))
