"""Internal: a Lease that keeps two runs from changing one thing at once, and that a killed run cannot keep."""

from __future__ import annotations

import contextlib
import os
import socket
import threading
import uuid
from collections.abc import Iterator
from datetime import datetime, timezone
from typing import Callable, TypeVar

from .._data import Object, dig
from .._errors import Failure
from .._names import OURS, STATE_NAMESPACE
from .._run import Deadline, Run
from .client import Kube, retry_conflicts
from .ensure import ensure_namespace
from .kinds import LEASE
from .wait import Wait

T = TypeVar("T")

LEASE_SECONDS = 15


def rehearse_then_apply(kube: Kube, run: Run, lock: str, deadline: Deadline, steps: Callable[[Run], T]) -> T:
    """Run the steps without writing, so that any refusal comes first; then, if needed, for real under the lock."""
    rehearsal = run.rehearsal()
    result = steps(rehearsal)
    if run.check_mode or not rehearsal.changes:
        run.changes += rehearsal.changes
        return result
    with locked(kube, run, lock, deadline):
        return steps(run)


@contextlib.contextmanager
def locked(kube: Kube, run: Run, name: str, deadline: Deadline) -> Iterator[None]:
    """Hold the lock. If another run takes it over, every later write through this client fails."""
    ensure_namespace(kube, Run(), STATE_NAMESPACE)
    lock = _Lock(kube, name)
    Wait(run, f"lock {STATE_NAMESPACE}/{name}", deadline).poll(lambda: retry_conflicts(lock.take), longest_pause=1)
    renewer = threading.Thread(target=lock.keep, daemon=True)
    renewer.start()
    outer_check = kube.before_write

    def check() -> None:
        outer_check()
        if lock.lost:
            raise Failure(f"another run took over lock {STATE_NAMESPACE}/{name}; let it finish and run again.")

    kube.before_write = check
    try:
        yield
    finally:
        kube.before_write = outer_check
        lock.released.set()
        renewer.join(LEASE_SECONDS)
        # A lease that cannot be removed expires, and must not hide the run's own result.
        with contextlib.suppress(Failure):
            lock.release()


class _Lock:
    def __init__(self, kube: Kube, name: str) -> None:
        self._kube, self._name = kube, name
        self._holder = f"{socket.gethostname()} pid {os.getpid()} {uuid.uuid4().hex[:8]}"
        self._seen_version = ""
        self._expiry = Deadline(0)
        self.released = threading.Event()
        self.lost = False

    def take(self) -> str | None:
        lease = self._read()
        if lease is None:
            self._kube.create(LEASE, LEASE.new(self._name, STATE_NAMESPACE, metadata={"labels": OURS}, **self._spec()))
        elif self._is_mine(lease) or self._has_expired(lease):
            self._kube.patch(LEASE, lease, self._spec())
        else:
            return f"held by {dig(lease, 'spec.holderIdentity')}"
        return None

    def keep(self) -> None:
        while not self.lost and not self.released.wait(LEASE_SECONDS / 5):
            with contextlib.suppress(Failure):
                lease = self._read()
                if lease and self._is_mine(lease):
                    self._kube.patch(LEASE, lease, self._spec())
                else:
                    self.lost = True

    def release(self) -> None:
        lease = self._read()
        if lease and self._is_mine(lease):
            self._kube.delete(LEASE, lease, unchanged=True)

    def _read(self) -> Object | None:
        return self._kube.get(LEASE, self._name, STATE_NAMESPACE)

    def _is_mine(self, lease: Object) -> bool:
        return bool(dig(lease, "spec.holderIdentity") == self._holder)

    def _has_expired(self, lease: Object) -> bool:
        """Judged by how long the lease has stood still on our own clock, since machines' clocks differ."""
        if lease["metadata"]["resourceVersion"] != self._seen_version:
            self._seen_version = lease["metadata"]["resourceVersion"]
            self._expiry = Deadline(dig(lease, "spec.leaseDurationSeconds", LEASE_SECONDS))
        return not self._expiry.remaining

    def _spec(self) -> Object:
        now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        return {"spec": {"holderIdentity": self._holder, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": now}}
