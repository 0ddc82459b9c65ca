"""Internal: what one tenant's restore would do, and all that can be refused before it starts."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace

from ..._core.data import Object, dig, merge, nest
from ..._core.errors import Failure, listed
from ..._core.run import Deadline, Run
from ..._core.stored import reading
from ..._helm.program import Helm
from ..._helm.release import Release, find_release
from ..._kube.client import Kube
from ..._kube.identity import cluster_id
from ..._kube.kinds import NAMESPACE
from ..._kube.objects import name_of
from ..._state.claim import Claim
from ..._state.hold import QUARANTINED
from ..._state.ledger import Ledger
from ..._state.restore_mark import LOADED, LOST, OFFBOARDED, RUNNING, STOPPED, RestoreMark, restore_mark, with_mark
from ..._state.tenant_record import Record, read_record, record_in, record_name
from ..._systems.vcluster import oidc
from ..._systems.vcluster.certificates import certificates_secret
from ..._systems.vcluster.datastore import Entries
from ..._systems.vcluster.eviction import tenant_api
from ..._systems.vcluster.install import check_chart, kubernetes_version_of
from ..._systems.vcluster.request import VCluster, minor_version
from ..._systems.vcluster.volumes import keeps_its_data_in_the_pod
from ..._systems.vcluster.workload import find_workload, is_stopped
from ..._tenant.access.kubeconfig_file import check_can_deliver
from ..._tenant.fences.missing import has_data
from ..._tenant.input.request import TenantRequest
from ..._tenant.job import Job, Onboarding
from ..._tenant.onboard import check_may_go_on
from ..._tenant.phases import ensure_on_host
from ..._tenant.remote_steps import RemoteSteps
from ..._tenant.turn import Turn
from ..backup.keys import keys_to_restore
from ..upgrade.mark import Versions
from .logins import keep_logins_revoked, keep_roles_revoked
from .sources import Source, Sources
from .volumes import Volumes, keep_volumes
from .workloads import drop_expiring, follow_machines, keep_finished_jobs, ready_pods_to_return


@dataclass(frozen=True)
class Restore:
    job: Onboarding
    """The rehearsal of its onboarding on the host."""
    mark: RestoreMark
    source: Source
    newest: Source
    """The newest backup of the same cluster, where the cluster itself is gone."""
    release: Release | None
    claim: Claim
    """What it must hold before its onboarding."""
    record: Record | None
    """The record to write, if it has none."""
    keys: Object | None
    """The data of its Secret NAME-certs, if that is to be written."""

    @property
    def is_gone(self) -> bool:
        return self.mark.is_gone


def rehearse_restore(
    kube: Kube, helm: Helm, run: Run, ledger: Ledger, request: TenantRequest, sources: Sources, source: Source
) -> Restore:
    """Rehearse a restore with a run and a ledger that are in check mode."""
    name, held, stored = request.name, ledger.claims().get(request.name), read_record(kube, request.name)
    if held and held.closing:
        raise Failure("its offboarding did not finish", "run offboard-tenant.yml for it again, then restore it.")
    mark, release = _mark(kube, request, held, source), find_release(kube, name, request.namespace)
    newest, record, keys = source, None, None
    if mark.is_gone or not (stored and certificates_secret(kube, name, request.namespace)):
        if not source.backup:
            raise Failure(
                "its cluster, record or keys are gone, and a snapshot lacks them", "restore it from a backup."
            )
        newest = sources.newest(source)
        record = None if stored else _saved_record(name, newest)
        keys = keys_to_restore(kube, sources.archive, newest.backup or source.backup)
        run.conceal(*(keys or {}).values())
    if mark.is_gone and source.versions:
        request = replace(request, settings={**request.settings, **source.versions._asdict()})

    claim = with_mark(held or returning_claim(request, newest, record or stored, ledger, mark.was), mark)
    ledger.update(name, lambda _claims: claim)
    plain = Job(kube, run, RemoteSteps({}), request, ledger, Deadline(request.settings["timeout"]))
    job = ensure_on_host(plain, helm, Turn(restores=True), assumed=record)
    check_may_go_on(job)
    check_can_deliver(kube, request, is_needed=job.tenant.is_private, authority=(keys or {}).get("ca.crt", ""))
    cluster, begun = job.tenant.cluster, restore_mark(held)
    if not mark.is_gone and release:
        _check_in_place(helm, cluster, release, source)
    if not _has_same_home(kube, cluster, source):
        if live_id := "" if mark.is_gone else _live_id(kube, cluster):
            check_is_the_same(kube, cluster, source, live_id)
        # A rerun finds the cluster stopped, and its first run has checked this source.
        elif not begun or begun.source != source.url:
            _check_may_be_its_own(kube, cluster, sources, source)
    return Restore(job, mark, source, newest, release, claim, record, keys)


def edited(restore: Restore, source: Source, present: Entries | None) -> tuple[Entries, Volumes, list[str]]:
    """Return the entries to load, what becomes of the volumes, and the roles that stay revoked.

    `present` is the tenant's data now, if known.
    """
    job, snapshot = restore.job, (restore.newest.snapshot or source.snapshot)
    entries = dict(source.snapshot.entries if source.snapshot else {})
    newest = present or (snapshot.entries if snapshot else {})
    with reading(f"an object in {source.url}", "use another backup"):
        keep_logins_revoked(entries, newest, job.spec)
        revoked = keep_roles_revoked(entries, newest)
        keep_finished_jobs(entries, newest)
        if job.tenant.is_private:
            # Offboarding has reset its machines. On a new host they still run.
            follow_machines(entries, {} if restore.mark.was == OFFBOARDED else newest)
        return entries, made_loadable(job, entries, newest, source.state.get("claims", [])), revoked


def made_loadable(job: Onboarding, entries: Entries, newest: Entries, saved_claims: list[Object]) -> Volumes:
    """Make the edits without which loading any snapshot, even of a moment ago, would do harm."""
    drop_expiring(entries)
    if job.tenant.is_private:
        return Volumes()
    ready_pods_to_return(entries, newest, has_host_queue=job.tenant.has_host_queue)
    return keep_volumes(job.kube, job.request, entries, saved_claims)


def installed_versions(release: Release) -> Versions:
    return Versions(release.chart_version, kubernetes_version_of(release.effective_values))


def at_versions(cluster: VCluster, release: Release, versions: Versions) -> tuple[VCluster, Object]:
    """Return the cluster and its installed Helm values with other versions."""
    values = merge(release.values, nest({"controlPlane.distro.k8s.image.tag": versions.kubernetes_version}))
    chart = replace(cluster.chart, version=versions.chart_version)
    return replace(cluster, chart=chart), oidc.fitted_to(values, minor_version(versions.kubernetes_version))


def check_is_the_same(kube: Kube, cluster: VCluster, source: Source, live_id: str) -> None:
    """Refuse the backup of an earlier tenant of the same name, or of another site's."""
    if source.snapshot and live_id != source.snapshot.cluster and not _has_same_home(kube, cluster, source):
        raise Failure(
            f"{source.url} is of another cluster that had the name {cluster.name}",
            "correct restore_from. If that one is to take this one's place, offboard this one first.",
        )


def _has_same_home(kube: Kube, cluster: VCluster, source: Source) -> bool:
    """Say whether the backup has the tenant's namespace or authority, both of which outlive a lost database."""
    if not source.backup:
        return source.url.startswith("container:")
    keys = dig(certificates_secret(kube, cluster.name, cluster.namespace), "data", {})
    is_same_namespace = source.backup.manifest["instance"] == dig(
        kube.get(NAMESPACE, cluster.namespace), "metadata.uid"
    )
    return bool(is_same_namespace or keys.get("ca.crt") == source.state["certs"]["ca.crt"])


def _check_in_place(helm: Helm, cluster: VCluster, release: Release, source: Source) -> None:
    if keeps_its_data_in_the_pod(release):
        raise Failure(
            "its control plane has no persistent volume, so it would lose the restored data as it starts",
            "offboard it, and restore it with a volume.",
        )
    if source.versions and source.versions != installed_versions(release):
        former, values = at_versions(cluster, release, source.versions)
        check_chart(helm, former, former.chart, values)


def _live_id(kube: Kube, cluster: VCluster) -> str:
    """Return the ID of the tenant's cluster, or "" if that does not answer."""
    with contextlib.suppress(Failure), tenant_api(kube, cluster.name, cluster.namespace) as inside:
        return cluster_id(inside)
    return ""


def _check_may_be_its_own(kube: Kube, cluster: VCluster, sources: Sources, source: Source) -> None:
    """Refuse a backup that nothing ties to a tenant with other keys, whose database may never be read to compare."""
    has_keys = certificates_secret(kube, cluster.name, cluster.namespace)
    if source.backup and has_keys and not _has_same_home(kube, cluster, sources.newest(source)):
        raise Failure(
            f"{source.url} has neither its keys nor its namespace, so it seems to be of another cluster that had the "
            f"name {cluster.name}",
            "correct restore_from, or start the tenant so that the two can be compared. If that one is to take this "
            "one's place, offboard this one first.",
        )


def _mark(kube: Kube, request: TenantRequest, held: Claim | None, source: Source) -> RestoreMark:
    """Return the mark of the restore that is under way, with this source, or else that of a new one."""
    if (mark := restore_mark(held)) and mark.stage != LOADED:
        return replace(mark, source=source.url)
    if workload := find_workload(kube, request.name, request.namespace):
        if not held or not find_release(kube, request.name, request.namespace):
            raise Failure("its cluster exists without a claim or a Helm release", "onboard it first.")
        return RestoreMark(source.url, STOPPED if is_stopped(workload) else RUNNING)
    if has_data(kube, request.name, request.namespace):
        raise Failure("its control plane is gone, but its data is not", "onboard it first, which brings that back.")
    was_here = source.backup and source.backup.place.host == cluster_id(kube)
    return RestoreMark(source.url, OFFBOARDED if was_here and not held else LOST)


def _saved_record(name: str, source: Source) -> Record:
    with reading(f"the record in backup {source.url}", "use another backup"):
        secret = {name_of(each): each for each in source.state["objects"]}[record_name(name)]
    return replace(record_in(name, secret), has_cluster=False, is_revoking=False)


def returning_claim(request: TenantRequest, source: Source, record: Record | None, ledger: Ledger, was: str) -> Claim:
    """Return a claim with what onboarding would choose anew. It claims the listed nodes and the domains itself."""
    with reading(f"the claim in backup {source.url}", "use another backup"):
        saved = Claim.from_stored(f"the claim in backup {source.url}", source.state["claim"])
    names_a_pkey = "ib_pkey" in (
        request.given if request.origin == "inventory" else request.answered & {*request.given}
    )
    pkey = 0 if names_a_pkey else saved.pkey
    chosen = set(record.chosen if record and not request.given.get("nodes") else ())
    # A quarantined node stays its tenant's, but could not be claimed anew. It returns without a cleaning, so nobody
    # else may have used it. Offboarding names the tenant in the hold, which one made on a new host does not.
    own = (request.name,) if was == OFFBOARDED else (request.name, "")
    quarantined = {node for node, hold in ledger.holds().items() if hold.reason == QUARANTINED and hold.tenant in own}
    set_aside = quarantined & set(saved.nodes)
    for other, claim in ledger.claims().items():
        set_aside -= set(claim.nodes)
        if pkey and claim.pkey == pkey:
            raise Failure(
                f"its PKey was {pkey:#x}, which tenant {other} has now",
                "set tenant_ib_pkey to a free one, if its jobs can do with another.",
            )
        if taken := sorted(chosen & set(claim.nodes)):
            raise Failure(
                f"it had {listed(taken)}, which tenant {other} owns now",
                "move them back, or list others in tenant_nodes.",
            )
    return Claim(saved.isolation, nodes=sorted(set_aside), pkey=pkey, paused=saved.paused, runai=saved.runai)
