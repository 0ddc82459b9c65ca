"""Internal: print lines as plain text. Ansible's default callback would quote and escape them as JSON."""

from __future__ import annotations

from collections.abc import Sequence

from ansible import constants
from ansible.utils.display import Display

from ..module_utils._core.errors import printable


def show(lines: Sequence[str]) -> None:
    # A program reads the output of such a callback, and finds the lines in the task's result.
    if lines and "json" not in constants.DEFAULT_STDOUT_CALLBACK:
        Display().display("\n".join(map(printable, lines)))
