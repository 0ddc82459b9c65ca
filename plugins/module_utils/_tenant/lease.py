"""Internal: the tenant's Lease, which covers a run's writes on the host and inside the tenant's cluster alike."""

from __future__ import annotations

import contextlib
import copy
import functools
import threading
from collections.abc import Callable, Iterator

from .._core.data import Object
from .._core.run import Deadline, Run
from .._kube.client import Kube
from .._kube.connection import connect
from .._kube.lock import clear_abandoned, locked
from .._systems.vcluster.access import tenant_connection
from .._systems.vcluster.lifecycle import lock_name
from .input.request import TenantRequest


class Lease:
    """The tenant's lock, taken only when needed and held to the run's end, so that an idle run writes nothing."""

    def __init__(self, kube: Kube, run: Run, request: TenantRequest) -> None:
        self._kube, self._run, self._request = kube, run, request
        self._name = lock_name(request.namespace)
        # The Lease's own writes must not ask for the Lease.
        self._holder = copy.copy(kube)
        self._exits = contextlib.ExitStack()
        self._taking = threading.Lock()
        self._is_held = False

    def __enter__(self) -> Lease:
        self._exits.callback(setattr, self._kube, "before_write", self._kube.before_write)
        return self

    def __exit__(self, *_error: object) -> None:
        self._exits.close()

    def take(self) -> None:
        self._hold()
        self._kube.before_write = self._holder.before_write

    def take_at_first_write(self, check_still_current: Callable[[], None]) -> None:
        """Take the Lease just before the first write, and then call the check, which must detect a run in between."""
        clear_abandoned(self._kube, self._run, self._name)
        check_once = functools.cache(check_still_current)

        def before_write() -> None:
            # A Stack's tasks write from several threads.
            with self._taking:
                self._hold()
                check_once()
            self._holder.before_write()

        self._kube.before_write = before_write

    def _hold(self) -> None:
        if not self._is_held:
            deadline = Deadline(self._request.settings["timeout"])
            self._exits.enter_context(locked(self._holder, self._run, self._name, deadline))
            self._is_held = True


@contextlib.contextmanager
def connect_inside(host: Kube, run: Run, kubeconfig: Object) -> Iterator[Kube]:
    """Connect to a tenant's API with a client whose writes take the same Lease as the host's writes."""
    with connect(tenant_connection(host, kubeconfig), run) as inside:
        if not run.check_mode:
            inside.before_write = lambda: host.before_write()
        yield inside
