"""Internal: parse label and field selectors, to apply them as the API server does."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

_TERM = re.compile(r"(?:[^,(]|\([^)]*\))+")
_SET = re.compile(r"(\S+)\s+(in|notin)\s*\((.*)\)")


class Term(NamedTuple):
    key: str
    values: frozenset[str] | None = None
    """The values to compare with, or None to ask only whether the key is there."""
    is_negated: bool = False

    def holds(self, found: Mapping[str, str]) -> bool:
        is_found = self.key in found if self.values is None else found.get(self.key) in self.values
        return is_found != self.is_negated


@lru_cache(maxsize=256)
def parse_selector(selector: str) -> tuple[Term, ...]:
    return tuple(_term(text.strip()) for text in _TERM.findall(selector))


def selects(terms: tuple[Term, ...], found: Mapping[str, str]) -> bool:
    return all(term.holds(found) for term in terms)


def _term(text: str) -> Term:
    if match := _SET.fullmatch(text):
        return Term(match[1], frozenset(value.strip() for value in match[3].split(",")), match[2] == "notin")
    key, *comparison = re.split(r"\s*(!=|==?)\s*", text, maxsplit=1)
    if comparison:
        return Term(key, frozenset(comparison[1:]), comparison[0] == "!=")
    return Term(key.removeprefix("!").strip(), None, key.startswith("!"))
