"""Internal: the one kind of error that users see."""

from __future__ import annotations

import contextlib
import difflib
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

_MOST_LISTED = 20


class Failure(Exception):
    """An error that ends a task. Its message is the cause, which names the object, and then the fix."""

    def __init__(self, cause: str, fix: str = "", *, result: dict[str, Any] | None = None) -> None:
        separator = " " if cause.endswith((".", "?")) else "; "
        super().__init__(f"{cause}{separator}{fix}".strip() if fix else cause)
        self.cause, self.fix, self.result = cause, fix.strip(), result or {}


@contextlib.contextmanager
def about(context: str) -> Iterator[None]:
    """Start the cause of any failure in the block with this context, such as the tenant that it concerns."""
    try:
        yield
    except Failure as failure:
        raise Failure(f"{context}: {failure.cause}", failure.fix) from None


def shown(value: object) -> str:
    """Quote a value for a message, and cut a long one short."""
    quoted = repr(value)
    return quoted if len(quoted) <= 80 else f"{quoted[:77]}..."


def printable(text: str) -> str:
    """Put text on one line, and spell out the characters that could steer a terminal or reorder what it shows."""
    line = re.sub(r"\s*[\r\n]\s*|\t", " ", text)
    return line if line.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)


def without_long_words(message: str) -> str:
    """Shorten very long words, such as quoted oversized input. Redact first, or a secret's start would stay."""
    return re.sub(r"(\S{80})\S{320,}", r"\1...", message)


def suggestion(word: str, known: Iterable[str], *, otherwise: str | None = None) -> str:
    """Return a sentence that offers the known name which a word misspells, or else says how to find the right one."""
    names = sorted(known)
    if close := [name for name in names if _is_close(word, name)]:
        return f"Did you mean {max(close, key=lambda name: _likeness(letters(word), letters(name)))}?"
    if otherwise is not None:
        return otherwise
    if len(names) > _MOST_LISTED:
        return "No known name is like it; correct it or remove it."
    return f"Choose from {', '.join(names)}." if names else "There is none to choose from."


def letters(name: str) -> str:
    """Reduce a name to what does not depend on case or punctuation, so that gpuLimit equals gpu_limit."""
    return re.sub(r"[\W_]", "", name.casefold())


def is_typo(word: str, name: str) -> bool:
    """Tell whether two words differ at most by one letter that is missing, added, replaced or swapped with the next."""
    start = len(_shared_start(word, name))
    end = len(_shared_start(word[start:][::-1], name[start:][::-1]))
    typed, meant = word[start : len(word) - end], name[start : len(name) - end]
    if len(typed) == 2:
        return typed == meant[::-1]
    return typed == meant or (max(len(typed), len(meant)) == 1 and max(len(word), len(name)) > 2)


def _is_close(word: str, name: str) -> bool:
    # Ignore a shared prefix, such as tenant_, which would make any two names look alike.
    shared = len(re.sub(r"[^_./]*$", "", _shared_start(word, name)))
    typed, meant = letters(word[shared:]), letters(name[shared:])
    is_cut_short = len(typed) >= 3 and meant.startswith(typed)
    is_reordered = sorted(word.split("_")) == sorted(name.split("_"))
    is_alike = len(typed) <= 2 * len(meant) and _likeness(typed, meant) >= 0.8
    return is_typo(typed, meant) or is_cut_short or is_reordered or is_alike


def _shared_start(word: str, name: str) -> str:
    return "".join(pair[0] for pair in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(word, name)))


def _likeness(word: str, name: str) -> float:
    return difflib.SequenceMatcher(None, word, name).ratio()


def counted(number: float, noun: str) -> str:
    return f"{number:g} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
