"""Internal: bring back the site's own state. It only adds what is missing, and never copies the ledger as a whole."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from ..._core.data import Object
from ..._core.errors import Failure, listed
from ..._core.names import STATE_NAMESPACE, TENANT_LABEL
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.ensure import ensure_namespace
from ..._kube.identity import cluster_id
from ..._kube.kinds import CONFIG_MAP, SECRET
from ..._kube.objects import annotations_of, labels_of, name_of
from ..._state.backups import LAST_BACKUPS
from ..._state.claim import Claims
from ..._state.hold import AWAITING_ACCEPTANCE, Hold, Holds
from ..._state.ledger import LEDGER_NAME, Ledger, contents_of
from ..._state.rotations import ROTATIONS, Rotation
from ..._state.tenant_record import record_name
from ..backup.archive import Backup

_KINDS = {kind.name: kind for kind in (CONFIG_MAP, SECRET)}
_NOT_COPIED = [(CONFIG_MAP.name, name) for name in (LEDGER_NAME, ROTATIONS.stored.name, LAST_BACKUPS.stored.name)]


@dataclass(frozen=True)
class SavedSite:
    backup: Backup
    objects: dict[tuple[str, str], Object]
    claims: Claims
    holds: Holds

    @classmethod
    def of(cls, backup: Backup) -> SavedSite:
        objects = {(each["kind"], name_of(each)): each for each in backup.state()["objects"]}
        claims, holds = contents_of(objects.get((CONFIG_MAP.name, LEDGER_NAME)))
        return cls(backup, objects, {name: claim for name, claim in claims.items() if not claim.closing}, holds)


def check_is_not_live(kube: Kube, site: SavedSite, claims: Claims) -> None:
    """Refuse to mix a backup into a site that has lived on, whose ledger knows better."""
    fix = "restore each tenant by itself, with -e tenant_name=NAME."
    if strangers := sorted(claims.keys() - site.claims.keys()):
        raise Failure(f"this host has tenant {listed(strangers)}, which backup {site.backup.url} does not know", fix)
    if site.backup.place.host == cluster_id(kube) and claims and not any(each.restoring for each in claims.values()):
        has_ledger = kube.get(CONFIG_MAP, LEDGER_NAME, STATE_NAMESPACE)
        if has_ledger and (gone := sorted(site.claims.keys() - claims.keys())):
            raise Failure(f"this is the live site of the backup, which has offboarded {listed(gone)} since", fix)


def restore_site(kube: Kube, run: Run, site: SavedSite, ledger: Ledger, live: Collection[str]) -> list[str]:
    """Write the objects, holds and revocations that the host lacks, and return the summary's lines.

    `live` are the tenants whose clusters exist. Any other gets its record and its claim with its own restore.
    """
    ensure_namespace(kube, run, STATE_NAMESPACE)
    created, kept = [], []
    for (kind_name, name), saved in site.objects.items():
        owner = labels_of(saved).get(TENANT_LABEL)
        is_record = owner and name == record_name(owner)
        if (kind_name, name) in _NOT_COPIED or (is_record and owner not in live):
            continue
        kind = _KINDS[kind_name]
        if found := kube.get(kind, name, STATE_NAMESPACE):
            kept += [name] if found.get("data") != saved.get("data") and not is_record else []
            continue
        created.append(name)
        if run.change(kind.subject(name, STATE_NAMESPACE), None, {"from": site.backup.url}):
            metadata = {"labels": labels_of(saved), "annotations": annotations_of(saved)}
            body = {key: saved[key] for key in ("type", "data", "binaryData") if key in saved}
            kube.create(kind, kind.new(name, STATE_NAMESPACE, metadata=metadata, **body))
    _merge_rotations(kube, run, site)
    held = restore_holds(site, ledger, is_new_host=site.backup.place.host != cluster_id(kube))
    in_service = sorted({node for node, hold in site.holds.items() if not hold.is_ending} - ledger.holds().keys())
    return [
        f"The site's own state comes from {site.backup.url}.",
        *([f"  Missing, and so restored: {listed(created, 20)}"] if created else []),
        *([f"  Different on this host, and so left as they are: {listed(kept, 20)}"] if kept else []),
        *([f"  Nodes that are held again: {listed(held, 20)}"] if held else []),
        *([f"  Held then, but in service here, so check them: {listed(in_service, 20)}"] if in_service else []),
    ]


def restore_holds(site: SavedSite, ledger: Ledger, *, is_new_host: bool) -> list[str]:
    """Hold again what was held, unless a tenant has it now, or the site has lived on and may have released it."""
    claims = ledger.claims()
    is_being_rebuilt = is_new_host and site.claims.keys() - claims.keys()
    if claims and not is_being_rebuilt:
        return []
    owned = {node for claim in claims.values() for node in claim.nodes}
    present, lost = ledger.holds(), {}
    for node, hold in site.holds.items():
        # A site that tests new nodes holds every node of a new host, and would let a bad one go once it passes.
        is_untested = node in present and present[node].reason == AWAITING_ACCEPTANCE != hold.reason
        if hold.is_ending or node in owned:
            continue
        if node not in present or is_untested:
            lost[node] = replace(_anew(hold), needs_acceptance=hold.needs_acceptance or is_untested)
        elif hold.is_dirty and not present[node].is_dirty:
            lost[node] = replace(present[node], tenant=hold.tenant, needs_cleaning=True)
    ledger.update_holds(lambda _claims, _holds: lost)
    return sorted(lost)


def _anew(hold: Hold) -> Hold:
    """Return a hold without the work that was under way on the former host."""
    return replace(hold, cleaning="", attempt="", is_testing_fabric=False, is_draining=False)


def _merge_rotations(kube: Kube, run: Run, site: SavedSite) -> None:
    live, merged = ROTATIONS.read(kube), {}
    for name, saved in ROTATIONS.parse(site.objects.get((CONFIG_MAP.name, ROTATIONS.stored.name))).items():
        known = live.get(name, Rotation())
        if missing := [each for each in saved.revoked if each not in known.revoked]:
            merged[name] = replace(known, revoked=[*missing, *known.revoked])
    if merged and run.change(ROTATIONS.stored.subject, None, {"revoked authorities of": sorted(merged)}):
        ROTATIONS.write(kube, merged)
