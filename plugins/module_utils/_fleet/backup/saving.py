"""Internal: make one backup, of a tenant or of the site's state, and prune the earlier ones."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timezone

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._core.names import STATE_NAMESPACE
from ..._core.run import Deadline, Run, Subject
from ..._core.stored import Damaged
from ..._helm.release import find_release
from ..._kube.client import Kube
from ..._kube.identity import cluster_id
from ..._kube.kinds import NAMESPACE, SECRET
from ..._state.backups import LAST_BACKUPS, LastBackup
from ..._state.ledger import Ledger
from ..._state.restore_mark import check_not_restoring
from ..._state.rotations import ROTATIONS, Rotation
from ..._state.tenant_record import read_record
from ..._systems.vcluster.certificates import authority_of, certificates_secret
from ..._systems.vcluster.datastore import with_a_cluster
from ..._systems.vcluster.install import kubernetes_version_of
from ..._systems.vcluster.request import default_namespace
from ..._systems.vcluster.transfer import download_snapshot
from ..._systems.vcluster.workload import find_workload, is_stopped
from .archive import Archive, WrongPassphrase
from .contents import site_state, tenant_state
from .layout import KEY, SITE, STAMP, Place
from .pruning import discard, prune
from .sealing import Key


@dataclass(frozen=True)
class Saver:
    """Saves to one store with one key. Its caller holds the lock of what is saved."""

    archive: Archive
    key: Key | None
    """None in check mode."""
    keep: int

    @classmethod
    def of(cls, kube: Kube, run: Run, archive: Archive, keep: int) -> Saver:
        """Go on with the site's last key if the passphrase opens it, so that one unlocking serves all backups."""
        keyed = [place for place, files in archive.files(SITE, cluster_id(kube)).items() if KEY in files]
        if run.check_mode:
            return cls(archive, None, keep)
        with contextlib.suppress(IndexError, Damaged, WrongPassphrase):
            return cls(archive, archive.key_of(keyed[-1]), keep)
        return cls(archive, archive.keyring.new_key(), keep)

    def save_site(self, kube: Kube, run: Run) -> Object:
        # A damaged ledger must not take the place of good ones.
        Ledger(kube, run).check_is_whole()
        versions = {"kubernetes": kube.request("GET", "/version")["gitVersion"]}
        facts = {"instance": uid_of_namespace(kube, STATE_NAMESPACE), "versions": versions}
        return self._save(kube, run, SITE, facts, site_state(kube), None)

    def save_tenant(self, kube: Kube, run: Run, name: str, deadline: Deadline) -> Object:
        namespace, claim = default_namespace(name), Ledger(kube, run).claims().get(name)
        if not claim or claim.closing:
            return _skipped("it is being offboarded")
        check_not_restoring(name, claim)
        record, release = read_record(kube, name), find_release(kube, name, namespace)
        certificates = certificates_secret(kube, name, namespace)
        if record and not certificates and _has_never_run(kube, name, has_cluster=record.has_cluster):
            return _skipped("its cluster has never run")
        if not record or not release or not certificates:
            missing = "record" if not record else "Helm release" if not release else f"Secret {name}-certs"
            raise Failure(f"its {missing} is missing", "audit.yml says what to do.")
        facts = {
            "instance": uid_of_namespace(kube, namespace),
            "versions": {"chart": release.chart_version, "kubernetes": kubernetes_version_of(release.effective_values)},
            "authority": authority_of(certificates),
            "revoked": ROTATIONS.read(kube).get(name, Rotation()).revoked,
        }
        state = tenant_state(kube, release, claim, certificates)
        with contextlib.closing(download_snapshot(kube, run, release, deadline)) as snapshot:
            return self._save(kube, run, name, facts, state, with_a_cluster(snapshot))

    def _save(
        self, kube: Kube, run: Run, name: str, facts: Object, state: Object, snapshot: Iterator[bytes] | None
    ) -> Object:
        host = cluster_id(kube)
        earlier = self.archive.files(name, host)
        while (place := Place(host, name, f"{(now := datetime.now(timezone.utc)):{STAMP}}")) in earlier:
            time.sleep(0.2)
        url, began = self.archive.url(place), f"{now:%Y-%m-%dT%H:%M:%SZ}"
        result: Object = {"status": "planned", "url": url, "bytes": None, "pruned": 0, "message": ""}
        if self.key:
            try:
                backup = self.archive.write(place, self.key, {**facts, "time": began}, state, snapshot)
            except Failure:
                discard(self.archive, place)
                raise
            result |= {"status": "saved", "bytes": backup.size}
        run.change(Subject("backup", url), None, {"url": url})
        if self.key:
            LAST_BACKUPS.write(kube, {name: LastBackup(began, url, facts["instance"], facts.get("authority", ""))})
        try:
            return {**result, "pruned": prune(self.archive, run, earlier, facts["instance"], self.keep)}
        except Failure as failure:
            raise Failure(f"{url} is good, but pruning failed: {failure}") from None


def uid_of_namespace(kube: Kube, namespace: str) -> str:
    return str(dig(kube.get(NAMESPACE, namespace), "metadata.uid", ""))


def _has_never_run(kube: Kube, name: str, *, has_cluster: bool | None) -> bool:
    """Say whether a tenant without keys is yet to be installed, or was paused before its first start."""
    namespace = default_namespace(name)
    is_paused = is_stopped(find_workload(kube, name, namespace))
    return (has_cluster is False or is_paused) and not kube.get(SECRET, f"vc-{name}", namespace)


def _skipped(reason: str) -> Object:
    return {"status": "skipped", "message": reason}
