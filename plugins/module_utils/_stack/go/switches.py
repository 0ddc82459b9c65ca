"""Internal: whether a Go template uses a parameter as a switch or as text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from .references import actions_of

_TESTS = {"if", "with", "and", "or", "not", "empty", "ternary"}
_KEEPS_A_SWITCH = {*_TESTS - {"with"}, "else", "quote", "toString", "toYaml", "toJson"}


def treats_as_switch(texts: Iterable[str], variable: str) -> bool:
    """Whether a real boolean would do wherever these templates use the variable.

    The Platform hands Apps the text "false", so many compare it with text or give it a default.
    """
    for command, words in _uses(texts, _mention(variable)):
        if "=" in command or ('""' in command and "ternary" not in words) or not words <= _KEEPS_A_SWITCH:
            return False
    return True


def is_tested(texts: Sequence[str], variable: str) -> bool:
    """Whether these templates may ask if the variable is set, to which any text, also "false" or "0", says yes."""
    assigned = [re.match(r"(\$\w+)\s*:?=", command) for command, __ in _uses(texts, _mention(variable))]
    names = [_mention(variable), *(rf"{re.escape(each[1])}\b" for each in assigned if each)]
    for command, words in _uses(texts, "|".join(names)):
        compares_with_text = '""' in command and bool(words & {"eq", "ne"})
        if not compares_with_text and words & {*_TESTS, "default", "coalesce", "true", "false"}:
            return True
    return False


def _mention(variable: str) -> str:
    return rf"\.Values\.{re.escape(variable)}\b"


def _uses(texts: Iterable[str], pattern: str) -> Iterator[tuple[str, set[str]]]:
    """Each command that has the pattern, with its functions and keywords."""
    for command in (command for text in texts for action in actions_of(text) for command in _commands(action)):
        if re.search(pattern, command):
            yield command, set(re.findall(r"(?<![\w.$])[A-Za-z]\w*", command))


def _commands(action: str) -> Iterator[str]:
    action = re.sub(r"\(\s*([\w.$]+)\s*\)", r" \1 ", action)
    while inner := re.search(r"\(([^()]*)\)", action):
        yield inner[1]
        action = action.replace(inner[0], " $_ ")
    yield action
