"""Internal: how long to retry a server's transient faults."""

from __future__ import annotations

import contextlib
import hashlib

from .run import Run

# A server that never answered is most likely a wrong address. One that did gets time to restart a webhook or itself.
FIRST_CONTACT_SECONDS = 3


class Contact:
    """Remembers if a server has answered any task of the playbook run, since a restart may fall between two tasks."""

    def __init__(self, run: Run, address: str) -> None:
        name = f"answered-{hashlib.sha256(address.encode()).hexdigest()}"
        self._mark = run.shared_folder / name if run.shared_folder else None
        self.has_answered = bool(self._mark and self._mark.exists())

    def note_answer(self) -> None:
        if self._mark and not self.has_answered:
            with contextlib.suppress(OSError):
                self._mark.touch()
        self.has_answered = True

    def retry_budget(self, recovery_seconds: float) -> float:
        return recovery_seconds if self.has_answered else min(recovery_seconds, FIRST_CONTACT_SECONDS)


def is_transient_status(status: int) -> bool:
    return status in (408, 429) or status >= 500
