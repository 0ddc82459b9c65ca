"""Internal: keep a tenant's data from before its restore, where it outlives a run that is killed."""

from __future__ import annotations

import contextlib
import io

from ..._core.errors import Failure
from ..._core.stored import Damaged
from ..._helm.release import Release
from ..._kube.execute import Container
from ..._kube.identity import cluster_id
from ..._systems.vcluster.volumes import outlives_the_pod
from ..backup.sealing import Unsealable
from .sources import Sources

_FILE = "/data/before-restore.tar.gz"


class OnTheVolume:
    """Keeps the snapshot beside the database, which has the same Secrets."""

    def put(self, container: Container, snapshot: bytes) -> None:
        container.write(_FILE, snapshot)

    def get(self, container: Container) -> bytes | None:
        return b"".join(container.read(_FILE)) if container.has(_FILE) else None

    def remove(self, container: Container) -> None:
        container.remove(_FILE)


class InTheStore:
    """Keeps the snapshot encrypted in the backups' bucket, for a control plane without a volume."""

    def __init__(self, sources: Sources, name: str) -> None:
        self._archive, self._name = sources.archive, name

    def put(self, container: Container, snapshot: bytes) -> None:
        key, sealed = self._archive.keyring.new_key(), io.BytesIO()
        key.seal(iter([snapshot]), sealed)
        sealed.seek(0)
        self._archive.bucket.put(self._file(container, "key.age"), key.locked)
        self._archive.bucket.put_file(self._file(container, "snapshot.tar.gz.age"), sealed)

    def get(self, container: Container) -> bytes | None:
        bucket, file, snapshot = self._archive.bucket, self._file(container, "snapshot.tar.gz.age"), io.BytesIO()
        if not bucket.sizes(file):
            return None
        with contextlib.suppress(Unsealable):
            if key := self._archive.keyring.unlock(b"".join(bucket.chunks(self._file(container, "key.age")))):
                key.unseal(bucket.chunks(file), snapshot.write)
                return snapshot.getvalue()
        raise Damaged(bucket.address.url(file), "check backup_passphrase, or delete that object")

    def remove(self, container: Container) -> None:
        for name in ("snapshot.tar.gz.age", "key.age"):
            self._archive.bucket.delete(self._file(container, name))

    def _file(self, container: Container, name: str) -> str:
        return f"{cluster_id(container.kube)}/before-restore/{self._name}/{name}"


def keeper_for(release: Release, sources: Sources) -> OnTheVolume | InTheStore:
    if outlives_the_pod(release, "/data"):
        return OnTheVolume()
    if not sources.has_store:
        raise Failure(
            "its control plane has no volume on which to keep its present data, in case the restore fails",
            f"set backup_url, or name {release.name} in restore_without_undo.",
        )
    return InTheStore(sources, release.name)
