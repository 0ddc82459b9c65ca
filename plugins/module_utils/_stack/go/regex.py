"""Internal: Go's regular expressions in Python's engine, which also has the lookahead that some Stacks use."""

from __future__ import annotations

import re
import sys
import unicodedata
from functools import lru_cache
from itertools import groupby

_POSIX_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "ascii": r"\x00-\x7f",
    "blank": r"\t ",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\s",
    "upper": "A-Z",
    "word": r"\w",
    "xdigit": "0-9A-Fa-f",
}
_NAMED = r"\[:\^?\w+:\]|\\p(?:\{\w+\}|\w)"
_TOKEN = re.compile(rf"\\p(?:\{{\w+\}}|\w)|\\.|\[\^?\]?(?:{_NAMED}|\\.|[^\]\\])*\]|\$")
_IN_BRACKETS = re.compile(rf"({_NAMED}|\\[dDsSwW])(-?)|\\.|[\[&|~]")


def go_regex(pattern: str) -> re.Pattern[str]:
    """Raises re.error for what cannot be given Go's meaning."""
    is_multiline = re.search(r"\(\?[a-z]*m", pattern)

    def translate(match: re.Match[str]) -> str:
        token = match[0]
        # Go's $ does not match before a final newline.
        if token == r"\z" or (token == "$" and not is_multiline):
            return r"\Z"
        if token.startswith(r"\p"):
            return f"[{_members(token)}]"
        return "[" + _IN_BRACKETS.sub(_in_brackets, token[1:]) if token.startswith("[") else token

    # Python takes flags only at the very start.
    flags_first = re.sub(r"^\^(\(\?[is]+\))", r"\1^", pattern)
    return re.compile(_TOKEN.sub(translate, flags_first), re.ASCII)


def _in_brackets(match: re.Match[str]) -> str:
    """In Go, a hyphen after a class starts no range, and no character is kept for set operations."""
    if not match[1]:
        return match[0] if match[0].startswith("\\") else "\\" + match[0]
    return _members(match[1]) + (r"\-" if match[2] else "")


def _members(named: str) -> str:
    if named.startswith("[:"):
        members = _POSIX_CLASSES.get(named[2:-2], "")
    else:
        members = _category(named[2:].strip("{}")) if named.startswith(r"\p") else named
    if not members:
        raise re.error(f"class {named} is not supported")
    return members


@lru_cache
def _category(name: str) -> str:
    runs = groupby(range(sys.maxunicode + 1), lambda code: unicodedata.category(chr(code)).startswith(name))
    spans = [list(codes) for is_member, codes in runs if is_member]
    return "".join(rf"\U{codes[0]:08x}-\U{codes[-1]:08x}" for codes in spans)
