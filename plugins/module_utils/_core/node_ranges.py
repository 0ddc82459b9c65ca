"""Internal: read lists of nodes, with ranges as Ansible (gpu-[01:08]) and Slurm (gpu-[01-04,07]) write them."""

from __future__ import annotations

import re
from collections.abc import Callable

from .errors import Failure, shown
from .input import Reader, texts
from .names import check_dns_name

MOST_NODES = 5000

_LONGEST_PATTERN = 1000
_SEPARATED = re.compile(r"(?:\[[^\[\]]*\]|[^\s,;])+")
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_SPAN = re.compile(r"([0-9]{1,9}|[a-z])(?:[-:]([0-9]{1,9}|[a-z])(?::([1-9][0-9]{0,8}))?)?")


def node_list(check: Callable[[str, str], str] = check_dns_name) -> Reader:
    """Make a reader for a list of nodes, or one text that holds them. It names each node once."""

    def read(what: str, value: object) -> list[str]:
        nodes: dict[str, None] = {}
        for pattern in dict.fromkeys(texts(what, value, _SEPARATED.findall)):
            nodes.update(dict.fromkeys(check(what, node) for node in expand_ranges(what, pattern)))
            _check_count(what, len(nodes))
        return list(nodes)

    return read


def expand_ranges(what: str, pattern: str) -> list[str]:
    """Return the names that a pattern stands for. A name without brackets stands for itself."""
    if "[" in pattern and len(pattern) > _LONGEST_PATTERN:
        raise Failure(f"{what} has {shown(pattern)}, which is too long for a range of nodes", "split it.")
    names = [""]
    for index, part in enumerate(_BRACKETS.split(pattern)):
        endings = [] if index % 2 else [part]
        for span in part.split(",") if index % 2 else ():
            endings += _expand_span(what, pattern, span.strip())
            _check_count(what, len(names) * len(endings))
        names = [name + ending for name in names for ending in endings]
    return names


def _expand_span(what: str, pattern: str, span: str) -> list[str]:
    fault = f"{what} has {shown(pattern)}, whose range"
    found = _SPAN.fullmatch(span)
    if not found or found[1].isalpha() != (found[2] or found[1]).isalpha():
        raise Failure(f"{fault} cannot be read", "write it like gpu-[01:08].")
    first, last, step = found[1], found[2] or found[1], int(found[3] or 1)
    width = len(first) if first.startswith("0") else 1
    if first.isalpha():
        numbers = range(ord(first), ord(last) + 1, step)
    elif last == str(int(last)).zfill(width):
        numbers = range(int(first), int(last) + 1, step)
    else:
        raise Failure(f"{fault} has leading zeros at one end only", "give both ends the same width, as in [01:08].")
    if not numbers:
        raise Failure(f"{fault} runs backwards", "put the lower end first.")
    _check_count(what, len(numbers))
    return [chr(number) if first.isalpha() else str(number).zfill(width) for number in numbers]


def _check_count(what: str, count: int) -> None:
    if count > MOST_NODES:
        raise Failure(f"{what} stands for more than {MOST_NODES} nodes", "check its ranges.")
