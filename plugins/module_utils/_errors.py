"""Internal: the one kind of error that users see."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import Any


class Failure(Exception):
    """Ends a task. The message names the object, the cause and the fix."""

    def __init__(self, message: str, *, result: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.result = result or {}


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to a misspelt one."""
    nearest = difflib.get_close_matches(word, sorted(known), n=1, cutoff=0)
    return f"Did you mean {nearest[0]}?" if nearest else "None is known."
