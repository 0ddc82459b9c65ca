"""Internal: carry a snapshot out of a control plane or into it, through the host's API server.

So no store's key enters a tenant's namespace, and its Secrets reach no store unencrypted. Hold the tenant's lock.
"""

from __future__ import annotations

import base64
import contextlib
import json
from collections.abc import Generator

from ..._core.data import dig
from ..._core.errors import Failure
from ..._core.run import Deadline, Run
from ..._helm.release import Release
from ..._kube.client import Kube
from ..._kube.execute import Container
from ..._kube.kinds import POD
from ..._kube.objects import is_terminating, name_of
from .maintenance import SERVER, maintenance_pod
from .rules import EMBEDDED_ETCD, SQLITE, store_of
from .workload import find_workload, is_stopped, own_pods

# An emptyDir of the pod.
_FILE = "/tmp/gpufleet-snapshot.tar.gz"
_SQLITE_FILE = "/data/state.db"
# An init container brings it. Older releases have it in their own image.
_KINE = ("env", "PATH=/binaries:/usr/local/bin", "kine")
_DATABASE = f"sqlite://{_SQLITE_FILE}?_journal=WAL&cache=shared&_busy_timeout=30000&_txlock=immediate"


def download_snapshot(kube: Kube, run: Run, release: Release, deadline: Deadline) -> Generator[bytes, None, None]:
    """Take a snapshot of a running or stopped control plane and yield its bytes. Raise if any is missing."""
    with _beside_the_data(kube, release, deadline) as container:
        try:
            run.progress(f"taking a snapshot of {release.name}")
            container.run("taking a snapshot", _vcluster("snapshot"))
            yield from container.read(_FILE)
        finally:
            with contextlib.suppress(Failure):
                container.remove(_FILE)


def load_snapshot(container: Container, snapshot: bytes, *, sets_aside: bool = False) -> None:
    """Replace all data, in a maintenance pod. Do it once in each, since the command leaves its database server running.

    With `sets_aside`, a SQLite database is renamed first, because vCluster gives up on one that it cannot read.
    """
    container.write(_FILE, snapshot)
    if sets_aside:
        script = 'for file in "$1" "$1-wal" "$1-shm"; do [ ! -e "$file" ] || mv "$file" "$file.aside"; done'
        container.run("setting the database aside", ["sh", "-c", script, "sh", _SQLITE_FILE])
    container.kube.run.progress("loading the snapshot")
    container.run("loading the snapshot", _vcluster("restore"))


def can_be_read_while_stopped(release: Release) -> bool:
    """Say whether a snapshot can be taken without the control plane, of which embedded etcd is a part."""
    return store_of(release.effective_values) != EMBEDDED_ETCD


def running_server(kube: Kube, name: str, namespace: str, deadline: Deadline) -> Container | None:
    """Return the control plane's container, a ready one if there are several."""
    running = [
        (not each.get("ready"), name_of(pod), pod)
        for pod in kube.find(POD, namespace, labels=own_pods(name))
        for each in dig(pod, "status.containerStatuses", [])
        if each["name"] == SERVER and "running" in each["state"] and not is_terminating(pod)
    ]
    return Container(kube, min(running)[2], SERVER, deadline) if running else None


def _beside_the_data(kube: Kube, release: Release, deadline: Deadline) -> contextlib.AbstractContextManager[Container]:
    name, namespace, values = release.name, release.namespace, release.effective_values
    if not is_stopped(find_workload(kube, name, namespace)):
        if server := running_server(kube, name, namespace, deadline):
            return contextlib.nullcontext(server)
        raise Failure("its control plane is not running, so it can take no snapshot", "audit.yml says why.")
    if not can_be_read_while_stopped(release):
        raise Failure("it is paused, and its embedded etcd with it, so it can take no snapshot", "resume it.")
    if store_of(values) != SQLITE:
        return maintenance_pod(kube, name, namespace, deadline)
    # The command expects kine, which serves SQLite as etcd, to be running.
    source = dig(values, "controlPlane.backingStore.database.embedded.dataSource") or _DATABASE
    flags = [f"--endpoint={source}", "--listen-address=unix:///data/kine.sock", "--metrics-bind-address=0"]
    return maintenance_pod(kube, name, namespace, deadline, [*_KINE, *flags])


def _vcluster(verb: str) -> list[str]:
    storage = json.dumps({"type": "container", "container": {"path": _FILE}})
    return ["env", f"VCLUSTER_STORAGE_OPTIONS={base64.b64encode(storage.encode()).decode()}", "/vcluster", verb]
