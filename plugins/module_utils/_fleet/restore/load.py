"""Internal: replace one tenant's data. Each step can be repeated, and a failure puts back what was there."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import urlsplit

from ..._core.data import Object, dig
from ..._core.errors import Failure, listed, printable
from ..._core.names import SYNCED_LABEL
from ..._core.run import Deadline, Run
from ..._helm.program import Helm
from ..._helm.release import Release, find_release
from ..._kube.api_error import ApiError
from ..._kube.client import Kube
from ..._kube.execute import Container
from ..._kube.kinds import SECRET, SERVICE, VOLUME_CLAIM
from ..._kube.objects import name_of
from ..._state.ledger import Ledger
from ..._state.restore_mark import BEGUN, LOADED, LOADING, RUNNING, RestoreMark, write_restore_mark
from ..._systems.vcluster import transfer
from ..._systems.vcluster.access import ensure_access
from ..._systems.vcluster.certificates import certificates_secret
from ..._systems.vcluster.datastore import Entries, Snapshot, gathered, packed, read_snapshot, with_a_cluster
from ..._systems.vcluster.endpoint import choose_host, find_endpoint
from ..._systems.vcluster.install import Installed, ensure_release, install
from ..._systems.vcluster.maintenance import maintenance_pod
from ..._systems.vcluster.stopped import kept_from_starting, stop_and_admit_pods
from ..._systems.vcluster.workload import find_workload, is_stopped, resume, stop_pods
from ..._tenant.pausing import GRACE_SECONDS
from ..upgrade.mark import write_mark
from .sources import ON_THE_VOLUME, Source, Sources, from_snapshot
from .tenant import Restore, at_versions, check_is_the_same, edited, installed_versions, made_loadable
from .undo import keeper_for
from .volumes import Volumes, create_claims

_PRESENT = "the snapshot of its present data"


class Load:
    """Carries out a restore that has been rehearsed. The caller holds the tenant's lock."""

    def __init__(self, kube: Kube, helm: Helm, run: Run, restore: Restore, sources: Sources, *, can_undo: bool) -> None:
        self._kube, self._helm, self._restore, self._sources = kube, helm, restore, sources
        # The restore is one change, and not one for each of its steps.
        self._run = replace(run, changes=[])
        self._job, self._mark = restore.job, restore.mark
        self._cluster, self._name, self._namespace = (
            self._job.tenant.cluster,
            self._job.name,
            self._job.tenant.namespace,
        )
        self._can_undo = can_undo and not restore.is_gone
        self._before: Snapshot | None = None
        """The tenant's data from before the restore."""

    def carry_out(self) -> Volumes:
        self._note(self._mark)
        try:
            volumes = self._replace_data()
        except Failure as failure:
            raise self._after(failure) from None
        self._note(replace(self._mark, stage=LOADED))
        write_mark(self._kube, self._namespace, None)
        self._forget_before()
        return volumes

    def _replace_data(self) -> Volumes:
        restore, source = self._restore, self._restore.source
        must_save = self._can_undo and self._mark.stage == BEGUN
        is_embedded = restore.release and not transfer.can_be_read_while_stopped(restore.release)
        saved = self._save_while_running() if must_save and is_embedded else None
        stop_and_admit_pods(self._kube, self._name, self._namespace, self._deadline())
        self._ensure_keys()
        source = self._ensure_versions(source)
        if must_save and not is_embedded:
            saved = self._save()
        with self._pod() as container:
            self._before = self._keep_before(container, saved)
            if self._before:
                check_is_the_same(self._kube, self._cluster, source, self._before.cluster)
            entries, volumes, revoked = edited(restore, source, self._present(source))
            self._note(replace(self._mark, stage=LOADING))
            transfer.load_snapshot(container, packed(entries), sets_aside=not self._can_undo)
        self._clear_the_host(volumes)
        if self._mark.was == RUNNING or (restore.is_gone and not self._job.paused_by):
            self._start(wait=self._job.request.settings["wait"])
        if revoked:
            self._run.warn(
                f"Tenant {self._name} had taken these roles away since the snapshot, so they were not given back: "
                f"{printable(listed(revoked, 20))}."
            )
        return volumes

    def _present(self, source: Source) -> Entries | None:
        """Return the tenant's present data, unless that is a new database which has replaced a lost one."""
        if self._before and source.snapshot and self._before.cluster == source.snapshot.cluster:
            return self._before.entries
        newest = self._restore.newest if self._restore.is_gone else self._sources.newest(source)
        return newest.snapshot.entries if newest.snapshot else None

    def _save_while_running(self) -> bytes | None:
        """Take a snapshot of embedded etcd, if that runs. vCluster itself puts it back after a failed load."""
        if self._mark.was == RUNNING and is_stopped(find_workload(self._kube, self._name, self._namespace)):
            # A killed run stopped it before storing the snapshot, and only a running etcd can give another.
            self._roll_back()
            self._start(wait=True)
        is_up = transfer.running_server(self._kube, self._name, self._namespace, self._deadline())
        return self._save() if is_up else None

    def _save(self) -> bytes:
        try:
            with contextlib.closing(
                transfer.download_snapshot(self._kube, self._run, self._release(), self._deadline())
            ) as chunks:
                saved = gathered(_PRESENT, with_a_cluster(chunks), self._sources.most_mib)
            self._read(saved)
            return saved
        except Failure as failure:
            raise Failure(
                f"its present data cannot be saved, as a way back: {failure}\n",
                f"If its database is beyond repair, name {self._name} in restore_without_undo.",
            ) from None

    def _read(self, saved: bytes) -> Snapshot:
        return read_snapshot(_PRESENT, saved, self._sources.most_mib)

    def _keep_before(self, container: Container, saved: bytes | None) -> Snapshot | None:
        """Store the data from before the restore, or fetch what an earlier run has stored."""
        if not self._can_undo:
            return None
        keeper = keeper_for(self._release(), self._sources)
        if saved:
            keeper.put(container, saved)
        elif self._mark.stage == BEGUN:
            keeper.remove(container)
        else:
            saved = keeper.get(container)
        return self._read(saved) if saved else None

    def _forget_before(self) -> None:
        if not self._before:
            return
        try:
            server = transfer.running_server(self._kube, self._name, self._namespace, self._deadline())
            is_off = is_stopped(find_workload(self._kube, self._name, self._namespace))
            with self._pod() if is_off else contextlib.nullcontext(server) as container:
                if container:
                    keeper_for(self._release(), self._sources).remove(container)
        except Failure as failure:
            self._run.warn(f"Tenant {self._name}'s data from before the restore is kept until its next one: {failure}")

    def _ensure_keys(self) -> None:
        """Write the Secret that a control plane takes its keys from. Keys that it has are newer than any backup's."""
        name, keys = f"{self._name}-certs", self._restore.keys
        if keys and not certificates_secret(self._kube, self._name, self._namespace):
            metadata = {"labels": {"app": "vcluster", "vcluster-name": self._name}}
            self._kube.create(SECRET, SECRET.new(name, self._namespace, metadata=metadata, data=keys))

    def _ensure_versions(self, source: Source) -> Source:
        """Install the versions that wrote the snapshot, and return the source with its snapshot read."""
        # An upgrade's mark tells the versions first, since the image that it asked for may not exist.
        self._install(source)
        if source.snapshot:
            return source
        with self._pod() as container:
            chunks, most = container.read(source.url.removeprefix(ON_THE_VOLUME)), self._sources.most_mib
            source = from_snapshot(self._name, source.url, gathered(f"snapshot {source.url}", chunks, most), most)
        self._install(source)
        return source

    def _install(self, source: Source) -> None:
        kube, release = self._kube, find_release(self._kube, self._name, self._namespace)
        if self._restore.is_gone and not (release and find_workload(kube, self._name, self._namespace)):
            with self._held():
                ensure_release(kube, self._helm, self._run, self._cluster, self._deadline(), may_wake=False)
        elif (
            release
            and source.versions
            and (installed_versions(release), release.status) != (source.versions, "deployed")
        ):
            cluster, values = at_versions(self._cluster, release, source.versions)
            self._note(replace(self._mark, revision=self._mark.revision or str(release.revision)))
            with self._held():
                install(kube, self._helm, cluster, cluster.chart, values, self._deadline(), may_wake=True)
        if self._restore.is_gone:
            self._keep_address(source.state["endpoint"] or "")

    def _keep_address(self, former: str) -> None:
        """Take the NodePort that Kubernetes chose last time, if that is free, and warn of an address that changes."""
        cluster, port = self._cluster, urlsplit(former).port

        def with_port(service: Object) -> Object:
            ports = [
                {**each, "nodePort": port} if each["name"] == "https" else each for each in service["spec"]["ports"]
            ]
            return {"spec": {"ports": ports}}

        was_a_node_port = dig(self._restore.source.state, "service.spec.type") == "NodePort"
        if port and was_a_node_port and cluster.expose.type == "node_port" and not cluster.expose.port:
            with contextlib.suppress(ApiError):
                self._kube.edit(SERVICE, self._name, self._namespace, with_port)
        endpoint = find_endpoint(self._kube, cluster, self._installed().host)
        if former and endpoint != former:
            self._run.warn(
                f"Tenant {self._name}'s API was at {former}, and is at {endpoint or 'an address yet to be assigned'}. "
                "Old kubeconfigs and private machines need the old address: keep it with tenant_expose."
            )

    def _clear_the_host(self, volumes: Volumes) -> None:
        """Delete the pods, which vCluster creates again, and give the host the claims that the data names."""
        kube, namespace = self._kube, self._namespace
        stop_pods(kube, self._run, self._name, namespace, self._deadline(), GRACE_SECONDS)
        create_claims(kube, volumes.to_create, self._deadline())
        # The other members of embedded etcd would bring their data back.
        for claim in kube.find(VOLUME_CLAIM, namespace, labels=f"app=vcluster,release={self._name},!{SYNCED_LABEL}"):
            ordinal = name_of(claim).removeprefix(f"data-{self._name}-")
            if ordinal.isdigit() and int(ordinal) and not transfer.can_be_read_while_stopped(self._release()):
                kube.delete(VOLUME_CLAIM, claim)

    def _start(self, *, wait: bool) -> None:
        resume(self._kube, self._run, self._name, self._namespace)
        if wait:
            ensure_access(self._kube, self._run, self._cluster, self._installed(), self._deadline(), wait=True)

    def _after(self, failure: Failure) -> Failure:
        """Undo a restore that has failed, and return the error that says where the tenant stands."""
        again = "Run the same restore again, or choose another backup with restore_from"
        if self._mark.is_gone:
            outcome = f"It stays stopped, and keeps its claim. {again}. To give it up, offboard it."
        elif self._mark.stage == LOADING and not self._before:
            outcome = f"Its data may be half replaced, so it stays stopped. {again}."
        else:
            try:
                self._undo()
                return Failure(f"{failure}\nThe restore was undone, and the tenant has its data from before.")
            except Failure as second:
                outcome = f"Putting its data back failed too, so it stays stopped: {second}\n{again}."
        with contextlib.suppress(Failure):
            stop_and_admit_pods(self._kube, self._name, self._namespace, self._deadline())
        return Failure(f"{failure}\n{outcome}")

    def _undo(self) -> None:
        if self._mark.stage == LOADING or self._mark.revision:
            stop_and_admit_pods(self._kube, self._name, self._namespace, self._deadline())
        if self._before and self._mark.stage == LOADING and (now := self._data_now()) != self._before.entries:
            entries = dict(self._before.entries)
            volumes = made_loadable(self._job, entries, {}, [])
            with self._pod() as container:
                transfer.load_snapshot(container, packed(entries), sets_aside=now is None)
            self._clear_the_host(volumes)
        # From here on a rerun must save the data anew, since the tenant may write again.
        self._note(replace(self._mark, stage=BEGUN))
        self._forget_before()
        self._roll_back()
        if self._mark.was == RUNNING:
            self._start(wait=False)
        write_restore_mark(Ledger(self._kube, self._run), self._name, None)

    def _roll_back(self) -> None:
        if self._mark.revision:
            with self._held():
                self._helm.roll_back(self._name, self._namespace, int(self._mark.revision), self._deadline())

    def _data_now(self) -> Entries | None:
        """Return what the store holds, which is the old data if the load did not begin or vCluster put that back."""
        with contextlib.suppress(Failure):
            return self._read(self._save()).entries
        return None

    def _note(self, mark: RestoreMark) -> None:
        write_restore_mark(Ledger(self._kube, self._run), self._name, mark)
        self._mark = mark

    def _release(self) -> Release:
        release = find_release(self._kube, self._name, self._namespace)
        if not release:
            raise Failure("its Helm release was deleted meanwhile", "run again.")
        return release

    def _installed(self) -> Installed:
        release = self._release()
        host = choose_host(self._kube, self._cluster, dig(release.values, "controlPlane.proxy.extraSANs", []))
        return Installed(host, *installed_versions(release), release.values)

    @contextlib.contextmanager
    def _pod(self) -> Iterator[Container]:
        with maintenance_pod(self._kube, self._name, self._namespace, self._deadline()) as container:
            yield container

    def _held(self) -> contextlib.AbstractContextManager[None]:
        return kept_from_starting(self._kube, self._name, self._namespace, self._deadline())

    def _deadline(self) -> Deadline:
        """Return the time for one step. Each has its own, so that one that timed out can still be undone."""
        return Deadline(self._job.request.settings["timeout"])
