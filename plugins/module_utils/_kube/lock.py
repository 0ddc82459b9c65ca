"""Internal: a Lease that keeps two runs from changing one thing at once, and that a killed run cannot keep."""

from __future__ import annotations

import contextlib
import copy
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from datetime import datetime, timezone
from typing import Callable, TypeVar

from .._core.data import Object, dig
from .._core.errors import Failure
from .._core.names import OURS, STATE_NAMESPACE
from .._core.run import Deadline, Run
from .client import Kube
from .conflicts import retry_conflicts
from .ensure import ensure_namespace
from .kinds import LEASE
from .wait import Timeout, Wait

T = TypeVar("T")

LEASE_SECONDS = 15
_TRUSTED_SHARE = 2 / 3
"""The share of a lease's duration in which a write may start. The rest is a margin for that write to arrive."""


def rehearse_then_apply(kube: Kube, run: Run, lock: str, deadline: Deadline, steps: Callable[[Run], T]) -> T:
    """Run the steps without writing, so that any refusal comes first; then, if needed, for real under the lock."""
    rehearsal = run.rehearsal()
    result = steps(rehearsal)
    if run.check_mode or not rehearsal.changes:
        run.changes += rehearsal.changes
        if not run.check_mode:
            clear_abandoned(kube, run, lock)
        return result
    with locked(kube, run, lock, deadline):
        return steps(run)


def clear_abandoned(kube: Kube, run: Run, name: str) -> None:
    """Remove the lock of a run that was killed after its last write. One that is in use is left to its holder."""
    lease = kube.get(LEASE, name, STATE_NAMESPACE)
    if lease is None:
        return
    if run.check_mode:
        run.leave_open(f"lock {name}")
        return

    def not_renewed(leases: list[Object]) -> str | None:
        is_same = [each["metadata"]["resourceVersion"] for each in leases] == [lease["metadata"]["resourceVersion"]]
        return f"held by {dig(lease, 'spec.holderIdentity')}" if is_same else None

    expiry = Deadline(dig(lease, "spec.leaseDurationSeconds", LEASE_SECONDS))
    try:
        Wait(run, f"lock {STATE_NAMESPACE}/{name}", expiry).watch(kube, LEASE, STATE_NAMESPACE, not_renewed, name=name)
    except Timeout:
        with contextlib.suppress(Failure):
            kube.delete(LEASE, lease, unchanged=True)


@contextlib.contextmanager
def locked(kube: Kube, run: Run, name: str, deadline: Deadline) -> Iterator[None]:
    """Hold the lock. If another run takes it over, every later write through this client fails."""
    # A lock that is taken at the first write must come before this one, or two runs could wait for each other.
    kube.before_write()
    ensure_namespace(kube, Run(), STATE_NAMESPACE)
    lock = _Lock(kube, name)
    Wait(run, f"lock {STATE_NAMESPACE}/{name}", deadline).poll(lambda: retry_conflicts(lock.take), longest_pause=1)
    renewer = threading.Thread(target=lock.keep, daemon=True)
    renewer.start()
    outer_check = kube.before_write

    def check() -> None:
        outer_check()
        lock.confirm()

    kube.before_write = check
    try:
        yield
    finally:
        kube.before_write = outer_check
        lock.released.set()
        renewer.join(LEASE_SECONDS)
        # A lease that cannot be removed expires, and must not hide the run's own result.
        with contextlib.suppress(Failure):
            retry_conflicts(lock.release)


class _Lock:
    def __init__(self, kube: Kube, name: str) -> None:
        # The lock uses a copy of the client, so that its own writes skip the lock check.
        self._kube, self._name = copy.copy(kube), name
        self._kube.before_write = lambda: None
        self._holder = f"{socket.gethostname()} pid {os.getpid()} {uuid.uuid4().hex[:8]}"
        self._seen_version = ""
        self._expiry = Deadline(0)
        self._renewed = 0.0
        self._is_lost = False
        self.released = threading.Event()

    def take(self) -> str | None:
        lease, now = self._read(), time.time()
        if lease is None:
            self._kube.create(LEASE, LEASE.new(self._name, STATE_NAMESPACE, metadata={"labels": OURS}, **self._spec()))
        elif self._is_mine(lease) or self._has_expired(lease):
            self._kube.patch(LEASE, lease, self._spec())
        else:
            return f"held by {dig(lease, 'spec.holderIdentity')}"
        self._renewed = now
        return None

    def keep(self) -> None:
        while not self._is_lost and not self.released.wait(LEASE_SECONDS / 5):
            with contextlib.suppress(Failure):
                self._renew()

    def confirm(self) -> None:
        """Raise unless the lock is still ours. A run that was cut off or suspended may have lost it to another."""
        deadline = Deadline(self._kube.recovery_seconds)
        # Use the wall clock, since the monotonic one stands still while a machine sleeps.
        while not self._is_lost and not 0 <= time.time() - self._renewed < LEASE_SECONDS * _TRUSTED_SHARE:
            if not deadline.remaining:
                raise Failure(f"the cluster is too slow to keep lock {STATE_NAMESPACE}/{self._name}", "run again.")
            retry_conflicts(self._renew)
        if self._is_lost:
            raise Failure(f"another run took over lock {STATE_NAMESPACE}/{self._name}", "let it finish and run again.")

    def release(self) -> None:
        lease = self._read()
        if lease and self._is_mine(lease):
            self._kube.delete(LEASE, lease, unchanged=True)

    def _renew(self) -> None:
        lease, now = self._read(), time.time()
        if lease and self._is_mine(lease):
            self._kube.patch(LEASE, lease, self._spec())
            self._renewed = now
        else:
            self._is_lost = True

    def _read(self) -> Object | None:
        return self._kube.get(LEASE, self._name, STATE_NAMESPACE)

    def _is_mine(self, lease: Object) -> bool:
        return bool(dig(lease, "spec.holderIdentity") == self._holder)

    def _has_expired(self, lease: Object) -> bool:
        """Say whether the lease went unrenewed for its duration, by our own clock, since machines' clocks differ."""
        if lease["metadata"]["resourceVersion"] != self._seen_version:
            self._seen_version = lease["metadata"]["resourceVersion"]
            self._expiry = Deadline(dig(lease, "spec.leaseDurationSeconds", LEASE_SECONDS))
        return not self._expiry.remaining

    def _spec(self) -> Object:
        now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        return {"spec": {"holderIdentity": self._holder, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": now}}
