"""Internal: back up the site's state and the chosen tenants, side by side."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ..._core.data import Object
from ..._core.errors import Failure, counted, listed, printable, suggestion
from ..._core.run import Deadline, Run
from ..._kube.client import Kube
from ..._kube.connection import connect
from ..._kube.identity import host_line
from ..._kube.kinds import VOLUME_CLAIM
from ..._kube.lock import locked
from ..._kube.objects import full_name
from ..._state.backups import LAST_BACKUPS
from ..._state.claim import Claims
from ..._state.ledger import Ledger
from ..._systems.vcluster.lifecycle import lock_name
from ..._systems.vcluster.request import default_namespace
from ..._tenant.fences.right_host import check_has_tenants
from ..._tenant.running_cluster import running_cluster
from ..declared import Declared
from .archive import open_archive
from .contents import uncovered_by_tenant
from .layout import SITE
from .saving import Saver
from .settings import BackupSettings

_SITE_LOCK = "backup-site"
_MOST_CLAIMS_SHOWN = 50
_UNSAVED = {"url": None, "bytes": None, "pruned": 0}


def back_up_fleet(
    kube: Kube, run: Run, declared: Declared, settings: BackupSettings, limit: Collection[str] | None
) -> Object:
    """Make the backups and return the report. If one fails, the Failure comes after all others, with the report."""
    declared.check_host(kube)
    ledger = Ledger(kube, run)
    check_has_tenants(kube, ledger, is_pinned=declared.is_pinned)
    claims = ledger.claims()
    names = [SITE, *_selected(claims, declared.chosen, limit)]
    on_the_host = uncovered_by_tenant(kube, claims)

    def attempt(name: str) -> Object:
        own_run = replace(run, show=lambda line: run.show(f"{name or 'site'}: {line}"))
        try:
            entry = _save(own_run, declared, saver, name)
        # Catch any error, since a tenant can corrupt what is read from its cluster.
        except Exception as error:
            cause = str(error) if isinstance(error, Failure) else f"{type(error).__name__}: {error}"
            entry = {"status": "failed", "message": run.redact(cause)}
        is_private = name != SITE and claims[name].isolation == "private"
        uncovered = _claims_inside(kube, run, declared, name) if is_private else on_the_host.get(name or None, [])
        return {**_UNSAVED, **entry, "uncovered_claims": uncovered}

    with open_archive(settings) as archive:
        saver = Saver.of(kube, run, archive, settings.keep)
        with ThreadPoolExecutor(settings.parallel) as pool:
            entries = dict(zip(names, pool.map(attempt, names)))
    summary = [line for name, entry in entries.items() for line in _lines(name, entry)]
    failures = [f"{_title(name)}: {entry['message']}" for name, entry in entries.items() if entry["status"] == "failed"]
    report = {"backup": {"site": entries.pop(SITE), "tenants": entries}, "summary": [*summary, host_line(kube)]}
    if failures:
        verdict = f"{len(failures)} of {counted(len(names), 'backup')} failed."
        raise Failure("\n".join([verdict, *failures]), result=report)
    return report


def _selected(claims: Claims, only: str, limit: Collection[str] | None) -> list[str]:
    if only and only not in claims:
        raise Failure(f"tenant_name is {only}, which is not onboarded.", suggestion(only, claims))
    chosen = set([only] if only else claims).intersection(claims if limit is None else limit)
    if not chosen and (only or limit is not None):
        raise Failure("no onboarded tenant is selected", "check tenant_name and --limit.")
    return sorted(chosen)


def _save(run: Run, declared: Declared, saver: Saver, name: str) -> Object:
    """Make one backup with a client of its own, since a lock guards every write of the client that took it."""
    timeout = declared.setting(name, "timeout")
    lock = _SITE_LOCK if name == SITE else lock_name(default_namespace(name))
    with connect(declared.connection, run) as kube, contextlib.ExitStack() as exits:
        if not run.check_mode:
            exits.enter_context(locked(kube, run, lock, Deadline(timeout)))
        if name != SITE:
            return saver.save_tenant(kube, run, name, Deadline(timeout))
        entry = saver.save_site(kube, run)
        gone = LAST_BACKUPS.read(kube).keys() - {SITE, *Ledger(kube, run).claims()}
        if gone and not run.check_mode:
            LAST_BACKUPS.write(kube, dict.fromkeys(gone))
        return entry


def _claims_inside(kube: Kube, run: Run, declared: Declared, name: str) -> list[str] | None:
    """List a private tenant's claims, which the host does not have. None if its API does not answer."""
    with contextlib.suppress(Failure), running_cluster(kube, run, declared.request(name)) as inside:
        if inside:
            return sorted(map(full_name, inside.find_metadata(VOLUME_CLAIM)))
    return None


def _title(name: str) -> str:
    return "The site's state" if name == SITE else f"Tenant {name}"


def _lines(name: str, entry: Object) -> Iterator[str]:
    if entry["url"]:
        done = "would be saved" if entry["status"] == "planned" else f"{entry['bytes']:,} bytes saved and read back"
        pruned = f"; {counted(entry['pruned'], 'old backup')} {'to prune' if entry['bytes'] is None else 'pruned'}"
        yield f"{_title(name)}: {done}, at {entry['url']}{pruned if entry['pruned'] else ''}"
    else:
        yield f"{_title(name)}: {entry['status']}, since {printable(entry['message'])}"
    if entry["uncovered_claims"] is None:
        yield "  Not covered: the data of its volume claims, which cannot be listed from here"
    elif entry["uncovered_claims"]:
        yield printable(f"  Not covered: the data of claims {listed(entry['uncovered_claims'], _MOST_CLAIMS_SHOWN)}")
