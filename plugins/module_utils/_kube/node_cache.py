"""Internal: share one list of the Nodes among the forks of a task, until one of them writes to a Node."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import threading
import time
from collections.abc import Iterator
from typing import Callable

from .._core.data import Object
from .._core.run import Run
from .._core.turns import taking_turns

# A task over many tenants can last an hour, in which nodes come and go.
_SECONDS_KEPT = 300


class NodeCache:
    """Holds a list that may be minutes old. So it is used only where a caller asks for that."""

    def __init__(self, run: Run, host: str) -> None:
        self._thread = threading.local()
        self._run, self._name = run, f"nodes-{hashlib.sha256(host.encode()).hexdigest()}"
        self._folder = run.shared_folder if run.task else None
        self._own_writes = 0
        self._kept: Object = {}

    @contextlib.contextmanager
    def used(self) -> Iterator[None]:
        """Answer the block's lists of nodes from the cache. The block must not wait for a node to change."""
        self._thread.is_on = True
        try:
            yield
        finally:
            self._thread.is_on = False

    @property
    def is_on(self) -> bool:
        return getattr(self._thread, "is_on", False)

    def forget(self) -> None:
        """Have this fork, and every other, list the nodes again."""
        self._own_writes += 1
        if folder := self._folder:
            with (folder / f"{self._name}.writes").open("ab") as writes:
                writes.write(b".")

    def nodes(self, read: Callable[[], list[Object]]) -> list[Object]:
        if not self._is_current(self._kept):
            with taking_turns(self._run, self._name):
                self._kept = self._shared() or self._share(read)
        nodes: list[Object] = self._kept["nodes"]
        return nodes

    def _version(self) -> list[object]:
        folder = self._folder
        if folder is None:
            return [self._own_writes]
        writes = folder / f"{self._name}.writes"
        return [self._run.task, writes.stat().st_size if writes.exists() else 0]

    def _is_current(self, kept: Object) -> bool:
        return kept.get("version") == self._version() and time.monotonic() - kept["time"] < _SECONDS_KEPT

    def _shared(self) -> Object | None:
        file = self._folder / self._name if self._folder else None
        kept: Object = json.loads(file.read_bytes()) if file and file.exists() else {}
        return kept if self._is_current(kept) else None

    def _share(self, read: Callable[[], list[Object]]) -> Object:
        # The version is taken first, so that a write during the list outdates it.
        kept = {"version": self._version(), "time": time.monotonic()}
        kept["nodes"] = read()
        if folder := self._folder:
            draft = folder / f"{self._name}.{os.getpid()}"
            draft.write_text(json.dumps(kept))
            draft.replace(folder / self._name)
        return kept
