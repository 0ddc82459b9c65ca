"""Internal: replace a tenant's authority and token keys, and hand out new kubeconfigs.

The old authority is first recorded as revoked, and the rotation as unfinished. A rerun goes on from there.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..._core.data import Object, dig
from ..._core.effects import RESTARTS, REVOKES, Effect
from ..._core.errors import Failure, about, listed, printable, suggestion
from ..._core.run import Deadline, Run, Subject
from ..._helm.release import Release
from ..._kube.client import Kube
from ..._kube.identity import host_line
from ..._kube.kinds import SECRET
from ..._kube.lock import locked
from ..._kube.objects import secret_texts
from ..._state.backups import LAST_BACKUPS
from ..._state.ledger import Ledger
from ..._state.restore_mark import check_not_restoring
from ..._state.rotations import ROTATIONS, Rotation
from ..._state.tenant_record import read_record
from ..._systems.vcluster import certificates
from ..._systems.vcluster.access import ensure_access, kubeconfig_secret
from ..._systems.vcluster.endpoint import choose_host
from ..._systems.vcluster.eviction import tenant_api
from ..._systems.vcluster.headroom import check_can_restart
from ..._systems.vcluster.install import Installed, find_own_release, kubernetes_version_of
from ..._systems.vcluster.lifecycle import lock_name
from ..._systems.vcluster.volumes import keeps_its_data_in_the_pod
from ..._systems.vcluster.workload import find_workload, is_stopped
from ..._tenant.access.authorities import drop_revoked_authorities
from ..._tenant.access.kubeconfig_file import check_can_deliver, deliver_file, keeps_files, login_path, remove_own_file
from ..._tenant.access.login import ensure_login, login_lines, login_secret
from ..._tenant.access.revoke import not_revoked
from ..._tenant.input.request import TenantRequest
from ..._tenant.input.tenant import Tenant, checked_tenant
from ..._tenant.lease import connect_inside
from ..backup.archive import open_archive
from ..backup.saving import Saver, uid_of_namespace
from ..backup.settings import BackupSettings
from ..declared import Declared
from .machines import check_none_is_cut_off
from .pods import restart_pods

_EFFECTS = (Effect(REVOKES, "every kubeconfig and service account token"), Effect(RESTARTS, "its API"))
_MOST_PODS_SHOWN = 20


@dataclass(frozen=True)
class _Target:
    request: TenantRequest
    tenant: Tenant
    release: Release
    secret: Object
    is_paused: bool


def rotate(kube: Kube, run: Run, declared: Declared, store: BackupSettings | None) -> Object:
    name = declared.chosen
    if not name:
        raise Failure("no tenant is named", "add -e tenant_name=NAME. A rotation ends all of that tenant's logins.")
    declared.check_host(kube)
    with about(f"tenant {name}"), contextlib.ExitStack() as exits:
        target = _checked(kube, run, declared, name)
        deadline = Deadline(target.request.settings["timeout"])
        if not run.check_mode:
            exits.enter_context(locked(kube, run, lock_name(target.request.namespace), deadline))
            target = _checked(kube, run, declared, name)
        is_resumed = _has_new_keys(kube, target.request, target.secret)
        rotation, authority = _replace_keys(kube, run, target, is_resumed=is_resumed)
        done = _hand_out(kube, run, target, authority, deadline)
        done["backup"], fault = _back_up(kube, run, name, store, Deadline(deadline.seconds))
        if not run.check_mode:
            ROTATIONS.write(kube, {name: replace(rotation, unfinished="")})
    resumed = ["This run only finishes an interrupted rotation. Run it again for newer keys."] if is_resumed else []
    report = {"rotation": done, "summary": [*_summary(run, target, done), *resumed, host_line(kube)]}
    if fault and run.check_mode:
        run.warn(f"No backup would record the rotation, since {fault}.")
    elif fault:
        raise Failure(
            f"tenant {name} has new keys, but a restore on a new host would bring the old ones back, since {fault}.",
            f"Run backup.yml -e tenant_name={name}.",
            result=report,
        )
    return report


def _checked(kube: Kube, run: Run, declared: Declared, name: str) -> _Target:
    claims = Ledger(kube, run).claims()
    if name not in claims or claims[name].closing:
        raise Failure("it is not onboarded.", suggestion(name, claims.keys() - {name}))
    check_not_restoring(name, claims[name])
    request, record = declared.request(name), read_record(kube, name)
    # The record and not the inventory, so that no other edit slips in.
    tenant = checked_tenant(request, record.given, record.chosen) if record else None
    release = find_own_release(kube, tenant.cluster) if tenant else None
    secret = certificates.certificates_secret(kube, name, request.namespace)
    if not record or not tenant or not release or not secret:
        raise Failure("its record, its cluster or its keys are missing", "run onboard-tenant.yml for it.")
    if record.is_revoking:
        raise not_revoked("its last onboarding did not finish", "run onboard-tenant.yml for it first.")
    if tenant.is_private and not _has_new_keys(kube, request, secret):
        check_none_is_cut_off(kube, request, tenant, claims[name])
    if keeps_its_data_in_the_pod(release):
        raise Failure("its control plane has no persistent volume, so a restart would lose its data", "offboard it.")
    check_can_restart(kube, release)
    check_can_deliver(kube, request, is_needed=False)
    return _Target(request, tenant, release, secret, is_stopped(find_workload(kube, name, request.namespace)))


def _has_new_keys(kube: Kube, request: TenantRequest, secret: Object) -> bool:
    """Say whether an unfinished run has replaced the keys already."""
    rotation, instance = ROTATIONS.read(kube).get(request.name, Rotation()), uid_of_namespace(kube, request.namespace)
    return rotation.unfinished == instance and certificates.authority_of(secret) not in rotation.revoked


def _replace_keys(kube: Kube, run: Run, target: _Target, *, is_resumed: bool) -> tuple[Rotation, str]:
    """Give the control plane new keys, unless an unfinished run has. Return the record and the new authority."""
    request, secret = target.request, target.secret
    name, instance = request.name, uid_of_namespace(kube, request.namespace)
    rotation, live = ROTATIONS.read(kube).get(name, Rotation()), certificates.authority_of(secret)
    if is_resumed:
        run.change(Subject("rotation", name, f"the unfinished rotation of tenant {name}"), {"authority": live}, None)
    else:
        rotation = Rotation(list(dict.fromkeys([*rotation.revoked, live])), instance)
        data, subject = certificates.with_new_authorities(secret), Subject("keys", name, f"the keys of tenant {name}")
        effects = _EFFECTS[:1] if target.is_paused else _EFFECTS
        if run.change(subject, {"authority": live}, {"authority": "a new one"}, effects=effects):
            ROTATIONS.write(kube, {name: rotation})
            # Now, while the old authority still proves that the files are this tenant's.
            for path in (request.kubeconfig_path, login_path(request)) if keeps_files(request) else ():
                remove_own_file(kube, Run(), request, path)
            secret = kube.patch(SECRET, secret, {"data": data})
    if not run.check_mode:
        certificates.restart_with(kube, name, request.namespace, secret["data"])
    return rotation, secret_texts(secret)["ca.crt"]


def _hand_out(kube: Kube, run: Run, target: _Target, authority: str, deadline: Deadline) -> Object:
    """Wait for the control plane with the new keys, and then give people and pods their new credentials."""
    request, cluster, release = target.request, target.tenant.cluster, target.release
    name, namespace = request.name, request.namespace
    done: Object = {"name": name, "namespace": namespace, "kubeconfig_secret": kubeconfig_secret(name)}
    done |= {"kubeconfig_path": None, "login": None}
    if not run.check_mode and (login := kube.get(SECRET, login_secret(name), namespace)):
        # Its token has not expired, so it would be handed out again.
        kube.delete(SECRET, login)
    if not run.check_mode and not target.is_paused:
        wanted = certificates.fingerprint(authority)
        certificates.wait_for_export(
            kube,
            name,
            namespace,
            lambda files: certificates.fingerprint(files["certificate-authority"]) == wanted,
            deadline,
        )
        host = choose_host(kube, cluster, dig(release.values, "controlPlane.proxy.extraSANs", []))
        installed = Installed(
            host, release.chart_version, kubernetes_version_of(release.effective_values), release.values
        )
        access = ensure_access(kube, run, cluster, installed, deadline, wait=True)
        with tenant_api(kube, name, namespace) as api:
            drop_revoked_authorities(kube, api, run, name)
        deliver_file(kube, run, request, request.kubeconfig_path, access.kubeconfig or {})
        admin = access.admin_kubeconfig if access.is_reachable else None
        with connect_inside(kube, run, admin) if admin else contextlib.nullcontext() as inside:
            done["login"] = ensure_login(kube, run, request, target.tenant, access, inside)
        if keeps_files(request):
            done["kubeconfig_path"] = str(request.kubeconfig_path)
        elif done["login"]:
            done["login"]["kubeconfig_path"] = None
    return {**done, **restart_pods(kube, run, name, namespace, authority)}


def _back_up(
    kube: Kube, run: Run, name: str, store: BackupSettings | None, deadline: Deadline
) -> tuple[str | None, str]:
    """Record the revocation in the store, which outlives the host. Return the backup's URL, or why there is none."""
    try:
        if not store:
            return None, "backup_url is not set" if name in LAST_BACKUPS.read(kube) else ""
        with open_archive(store) as archive:
            return Saver.of(kube, run, archive, store.keep).save_tenant(kube, run, name, deadline).get("url"), ""
    # A store that is down must not stand in the way of ending a leak.
    except Failure as failure:
        return None, f"its backup failed: {str(failure).rstrip('.')}"


def _summary(run: Run, target: _Target, done: Object) -> Iterator[str]:
    has, fail, restarted = ("would get", "would fail", "To restart") if run.check_mode else ("has", "fail", "Restarted")
    yield f"Tenant {done['name']} {has} a new authority and new token keys. Earlier kubeconfigs and tokens {fail}."
    if target.is_paused:
        yield "It is paused. The onboarding that resumes it hands out the new kubeconfigs."
    elif not run.check_mode:
        yield from login_lines(done)
    for title, key in (
        (f"{restarted} for a new token", "restarted_pods"),
        ("Left running with a dead token", "kept_pods"),
    ):
        if done[key]:
            yield printable(f"{title}: {listed(done[key], _MOST_PODS_SHOWN)}")
    if target.tenant.is_private:
        yield "Run onboard-tenant.yml to join its machines again."
    if done["backup"]:
        yield f"Backup: {done['backup']}"
    yield "What was created or read with the leaked credentials is not undone. Review its accounts, roles and Secrets."
