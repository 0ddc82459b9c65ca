"""Internal: find and open what a tenant is restored from: a backup, or a snapshot that an upgrade took."""

from __future__ import annotations

import base64
import contextlib
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from ..._core.data import Object, dig, load_document
from ..._core.errors import Failure, listed
from ..._core.run import Run
from ..._core.stored import Damaged, reading
from ..._kube.client import Kube
from ..._kube.identity import cluster_id
from ..._systems.s3.address import read_address
from ..._systems.s3.bucket import open_bucket
from ..._systems.vcluster.datastore import Snapshot, gathered, read_snapshot
from ..._systems.vcluster.install import kubernetes_version_of
from ..._systems.vcluster.request import default_namespace
from ..backup.archive import Archive, Backup, Misplaced, WrongPassphrase, open_archive
from ..backup.layout import SITE, Place
from ..backup.settings import backup_settings_if_any, read_backup_settings
from ..upgrade.mark import Versions, read_mark
from .settings import UPGRADE, Wish, read_restore_settings

ON_THE_VOLUME = "container://"
_CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Source:
    url: str
    snapshot: Snapshot | None = None
    """None for one on the control plane's volume, which is read only once that has stopped."""
    versions: Versions | None = None
    backup: Backup | None = None
    state: Object = field(default_factory=dict, repr=False)


class Sources:
    """Opens the store when it is first needed, since an upgrade's snapshot needs none."""

    def __init__(self, kube: Kube, run: Run, params: Object, exits: contextlib.ExitStack) -> None:
        self._kube, self._run, self._params, self._exits = kube, run, params, exits
        self.most_mib = read_restore_settings(params).max_mib

    @cached_property
    def archive(self) -> Archive:
        return self._exits.enter_context(open_archive(read_backup_settings(self._params, self._run)))

    @property
    def has_store(self) -> bool:
        return backup_settings_if_any(self._params, self._run) is not None

    def open(self, name: str, wish: Wish) -> Source:
        """Return a tenant's source, with every part verified that can be read from here."""
        if not wish.is_snapshot:
            return _opened(self.archive.open(self.choose(name, wish)), self.most_mib)
        mark = read_mark(self._kube, default_namespace(name))
        url = mark and mark.snapshot if wish.url == UPGRADE else wish.url
        if not url:
            cause = "its unfinished upgrade took no snapshot" if mark else "it has no unfinished upgrade"
            raise Failure(f"restore_from is {UPGRADE}, but {cause}", "name a snapshot's URL or a backup.")
        if url.startswith(ON_THE_VOLUME):
            return Source(url, versions=mark.before if mark and mark.snapshot == url else None)
        return from_snapshot(name, url, self._fetch(url), self.most_mib)

    def is_meant(self, name: str, wish: Wish, url: str) -> bool:
        """Say whether a wish means the source that a restore has loaded. That has ended any upgrade."""
        if wish.is_snapshot:
            return wish.url == url or (wish.url == UPGRADE and Wish(url).is_snapshot)
        return wish.url == url or self.archive.url(self.choose(name, wish)) == url

    def choose(self, name: str, wish: Wish) -> Place:
        """Return the wanted backup of a tenant, or of the site."""
        whose = "the site" if name == SITE else f"tenant {name}"
        if wish.url:
            place = self.archive.place_at(wish.url)
            if not place:
                fix = "give a URL that backup.yml has printed."
                raise Failure(f"{wish.url} is no backup in {self.archive.bucket.address.url()}", fix)
            if place.tenant != name:
                owner = f"tenant {place.tenant}" if place.tenant else "the site"
                raise Failure(f"{wish.url} is a backup of {owner}, and not of {whose}", "correct restore_from.")
            return place
        places = [each for each in self.archive.find(name, wish.host or None) if each.stamp <= wish.until]
        own = [each for each in places if each.host == cluster_id(self._kube)]
        newest = {each.host: each for each in own or places}
        if len(newest) > 1:
            hosts = [f"{host} (until {place.stamp})" for host, place in newest.items()]
            raise Failure(f"hosts {listed(hosts)} have backups of {whose}", "set restore_from to the ID of one.")
        if not newest:
            narrowed = " that restore_from allows" if wish != Wish() else ""
            raise Failure(
                f"{self.archive.bucket.address.url()} has no backup of {whose}{narrowed}",
                "check the name, backup_url and restore_from.",
            )
        return newest.popitem()[1]

    def newest(self, source: Source) -> Source:
        """Return the same cluster's newest backup, which knows best who may log in."""
        if not source.backup or not source.snapshot:
            return source
        chosen = source.backup.place
        for place in reversed([each for each in self.archive.find(chosen.tenant) if each.stamp > chosen.stamp]):
            try:
                later = _opened(self.archive.open(place), self.most_mib)
            except (Damaged, Misplaced, WrongPassphrase) as failure:
                self._run.warn(f"A login that only a later backup shows as revoked may work again: {failure.cause}.")
                continue
            if later.snapshot and later.snapshot.cluster == source.snapshot.cluster:
                return later
        return source

    def _fetch(self, url: str) -> bytes:
        if url.startswith("s3://"):
            folder, __, key = url.rpartition("/")
            options = dig(self._params, "inventory.settings.variables.upgrade_snapshot_options", {})
            with open_bucket(read_address(self._run, "upgrade_snapshot", folder, options)) as bucket:
                return gathered(f"snapshot {url}", bucket.chunks(key), self.most_mib)
        if not url.startswith("file://"):
            raise Failure(
                f"{url} is in a registry, which cannot be read from here",
                "save the image's one layer as a file, and set restore_from=file:///PATH.",
            )
        try:
            return Path(url.removeprefix("file://")).read_bytes()
        except OSError as error:
            raise Failure(f"cannot read {url}: {error.strerror}", "correct restore_from.") from None


def from_snapshot(name: str, url: str, data: bytes, most_mib: int) -> Source:
    """Open one of vCluster's own snapshots, whose first entry says whose it is."""
    snapshot = read_snapshot(f"snapshot {url}", data, most_mib)
    release = snapshot.release
    if (release.get("releaseName"), release.get("releaseNamespace")) != (name, default_namespace(name)):
        owner = f"is of cluster {release['releaseName']}" if release.get("releaseName") else "does not say whose it is"
        raise Failure(f"snapshot {url} {owner}", f"choose one of tenant {name}.")
    with reading(f"snapshot {url}", "use another"):
        values = load_document(base64.b64decode(release["values"]))
        return Source(url, snapshot, Versions(release["chartVersion"], kubernetes_version_of(values)))


def _opened(backup: Backup, most_mib: int) -> Source:
    where = f"the snapshot of backup {backup.url}"
    with backup.snapshot() as file:
        data = gathered(where, iter(partial(file.read, _CHUNK_BYTES), b""), most_mib)
    snapshot = read_snapshot(where, data, most_mib)
    versions = backup.manifest["versions"]
    return Source(backup.url, snapshot, Versions(versions["chart"], versions["kubernetes"]), backup, backup.state())
