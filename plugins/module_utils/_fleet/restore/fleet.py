"""Internal: a restore's two steps. The first checks every chosen tenant, and the second loads the data of one.

The playbook onboards a tenant that is gone between the two, which puts up its fences, and every tenant afterwards.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from ..._core.data import Object
from ..._core.errors import Failure, listed, suggestion
from ..._core.names import STATE_NAMESPACE
from ..._core.run import Change, Deadline, Run
from ..._helm.program import Helm, helm_for
from ..._kube.client import Kube
from ..._kube.ensure import ensure_namespace
from ..._kube.identity import cluster_id, host_line
from ..._kube.lock import locked
from ..._state.claim import Claim, Claims
from ..._state.ledger import Ledger
from ..._state.restore_mark import LOADED, restore_mark
from ..._state.tenant_record import Record, write_record
from ..._systems.vcluster.lifecycle import lock_name
from ..._systems.vcluster.request import check_name, default_namespace
from ..._tenant.fences.missing import has_data
from ..._tenant.fences.right_host import check_can_be_a_host
from ..._tenant.input.request import TenantRequest
from ..._tenant.input.variables import PREFIX
from ..._tenant.layers import SPEC
from ..backup.layout import SITE
from ..declared import Declared
from .load import Load
from .settings import RestoreSettings, Wish
from .site import SavedSite, check_is_not_live, restore_site
from .sources import Sources
from .tenant import Restore, edited, rehearse_restore
from .undo import keeper_for
from .wording import note_change, plan_lines, volume_lines


@dataclass(frozen=True)
class _Planned:
    """Holds what is kept of one tenant's rehearsal, which is not its snapshot."""

    source: str
    lines: list[str]
    needs_data: bool = True
    claim: Claim | None = None
    """The claim to write first, for a tenant that is gone."""
    record: Record | None = None
    changes: list[Change] = field(default_factory=list)


@dataclass(frozen=True)
class Restores:
    kube: Kube
    run: Run
    params: Object
    declared: Declared
    settings: RestoreSettings
    sources: Sources

    def prepare(self) -> Object:
        """Verify and rehearse everything. Then restore the site's state, and claim for the tenants that are gone."""
        kube, run, rehearsal = self.kube, self.run, self.run.rehearsal()
        ledger = Ledger(kube, rehearsal)
        check_can_be_a_host(kube, ledger, is_pinned=self.declared.is_pinned)
        claims, named = ledger.claims(), self._named()
        site = None if named else self._site(claims)
        live = (
            [name for name in claims if not claims[name].restoring and has_data(kube, name, default_namespace(name))]
            if site
            else []
        )
        lines = restore_site(kube, rehearsal, site, ledger, live) if site else []
        names = named if site is None else self._of_the_site(site, live)
        wish = self.settings.wish if site is None else replace(self.settings.wish, url="", host=site.backup.place.host)
        plans = self._plans(names, wish, ledger)
        lines += [f"Left as they are, since their clusters exist: {listed(live, 20)}"] if live else []
        lines += [line for plan in plans.values() for line in plan.lines]

        consent = ",".join(named) or cluster_id(kube)
        if run.check_mode:
            run.changes += [*rehearsal.changes, *(change for plan in plans.values() for change in plan.changes)]
            lines += [f"To go ahead, run without --check and add -e tenant_confirm_restore={consent}"] * bool(
                run.changes
            )
        else:
            self._check_confirmed(consent, lines)
            if site:
                restore_site(kube, run, site, Ledger(kube, run), live)
            self._claim(plans)
        turns = [
            {"name": name, "source": plan.source, "is_gone": bool(plan.claim), "needs_data": plan.needs_data}
            for name, plan in plans.items()
        ]
        return {"tenants": turns, "summary": [*lines, host_line(kube)]}

    def load(self, name: str, url: str) -> Object:
        """Replace one tenant's data, after checking everything again under its lock."""
        kube, run, request = self.kube, self.run, self._request(name)
        with self._locked(request), helm_for(kube, request.helm_binary) as helm:
            rehearsal = run.rehearsal()
            restore = self._rehearse(helm, rehearsal, Ledger(kube, rehearsal), request, Wish(url))
            if restore.is_gone and not restore_mark(Ledger(kube, run).claims().get(name)):
                raise Failure("it was offboarded while this run waited", "run again.")
            note_change(run, restore)
            if run.check_mode:
                return {"summary": []}
            load = Load(kube, helm, run, restore, self.sources, can_undo=name not in self.settings.without_undo)
            volumes = load.carry_out()
        return {"summary": [f"Tenant {name} has its data from {url}", *volume_lines(volumes)]}

    def _named(self) -> list[str]:
        chosen, limit = self.declared.chosen, self.params["limit"]
        if chosen:
            named = [check_name("tenant_name", chosen)] if limit is None or chosen in limit else []
        else:
            named = sorted(self.declared.tenants.keys() & set(limit or ()))
        if not named and (chosen or limit is not None):
            raise Failure("no tenant is selected", "check tenant_name and --limit.")
        if named and (self.settings.site_only or self.settings.skip):
            raise Failure(
                "restore_site_only and restore_skip are for the whole site", "leave out tenant_name and --limit."
            )
        return named

    def _site(self, claims: Claims) -> SavedSite:
        wish = self.settings.wish
        place = None if wish.is_snapshot or not wish.url else self.sources.archive.place_at(wish.url)
        if wish.is_snapshot or (place and place.tenant != SITE):
            raise Failure("restore_from names what one tenant has saved", "add -e tenant_name=NAME.")
        site = SavedSite.of(self.sources.archive.open(self.sources.choose(SITE, wish)))
        check_is_not_live(self.kube, site, claims)
        # A nightly backup may have run on the new host before its tenants came back.
        if not site.claims and not (wish.url or wish.host or self.settings.site_only):
            others = {each.host for each in self.sources.archive.find(SITE)} - {site.backup.place.host}
            if others:
                raise Failure(
                    f"backup {site.backup.url} has no tenant, but host {listed(sorted(others))} has backups too",
                    "set restore_from to the ID of the host that was lost.",
                )
        return site

    def _of_the_site(self, site: SavedSite, live: Collection[str]) -> list[str]:
        for name in sorted(set(self.settings.skip) - site.claims.keys()):
            raise Failure(f"restore_skip has {name}, which {site.backup.url} has not.", suggestion(name, site.claims))
        return [] if self.settings.site_only else sorted(site.claims.keys() - {*live, *self.settings.skip})

    def _plans(self, names: list[str], wish: Wish, ledger: Ledger) -> dict[str, _Planned]:
        plans, refusals = {}, []
        for name in names:
            try:
                plans[name], ledger = self._plan(name, wish, ledger)
            except Failure as failure:
                refusals.append(f"{name}: {failure}")
        if refusals:
            way_past = " Mend these, or name them in restore_skip." if not self._named() else ""
            raise Failure("\n".join([f"nothing was changed.{way_past}", *refusals]))
        return plans

    def _plan(self, name: str, wish: Wish, ledger: Ledger) -> tuple[_Planned, Ledger]:
        """Return a tenant's plan, and the ledger as it would be afterwards."""
        mark, rehearsal = restore_mark(ledger.claims().get(name)), self.run.rehearsal()
        # A rerun goes on with the same backup, though there may be a newer one by now.
        if mark and self.settings.wish == Wish():
            wish = Wish(mark.source)
        if mark and mark.stage == LOADED and self.sources.is_meant(name, wish, mark.source):
            line = f"Tenant {name} has its data from {mark.source} already, and only its onboarding is left."
            return _Planned(mark.source, [line], needs_data=False), ledger
        request, ledger = self._request(name), ledger.fork(rehearsal)
        with helm_for(self.kube, request.helm_binary) as helm:
            restore = self._rehearse(helm, rehearsal, ledger, request, wish)
        volumes = edited(restore, restore.source, None)[1] if restore.source.snapshot else None
        changes = [each for each in rehearsal.changes if restore.is_gone or each.subject.kind != "claim"]
        note_change(replace(rehearsal, changes=changes), restore)
        claim = restore.claim if restore.is_gone else None
        return _Planned(restore.source.url, plan_lines(restore, volumes), True, claim, restore.record, changes), ledger

    def _rehearse(self, helm: Helm, rehearsal: Run, ledger: Ledger, request: TenantRequest, wish: Wish) -> Restore:
        source = self.sources.open(request.name, wish)
        restore = rehearse_restore(self.kube, helm, rehearsal, ledger, request, self.sources, source)
        if restore.release and not restore.is_gone and request.name not in self.settings.without_undo:
            keeper_for(restore.release, self.sources)
        return restore

    def _check_confirmed(self, consent: str, plan: list[str]) -> None:
        confirmed = self.declared.setting(self.declared.chosen, "confirm_restore")
        if sorted(confirmed) != sorted(consent.split(",")):
            raise Failure(
                f"a restore replaces data, and tenant_confirm_restore is {', '.join(confirmed) or 'not set'}",
                "\n".join([f"add -e tenant_confirm_restore={consent} to go ahead with this plan.", *plan]),
            )

    def _claim(self, plans: dict[str, _Planned]) -> None:
        """Claim names and PKeys for all tenants that are gone in one write, and then store their records."""
        returning = {name: plan.claim for name, plan in plans.items() if plan.claim}

        def decide(claims: Claims) -> Claims:
            owners = {claim.pkey: name for name, claim in claims.items() if claim.pkey}
            for name, claim in returning.items():
                is_taken = (
                    name in claims and not claims[name].restoring and has_data(self.kube, name, default_namespace(name))
                )
                if is_taken or owners.get(claim.pkey, name) != name:
                    raise Failure(f"another run has just taken the name or the PKey of {name}", "run again.")
            return {
                name: replace(claims.get(name, claim), restoring=claim.restoring) for name, claim in returning.items()
            }

        ensure_namespace(self.kube, self.run, STATE_NAMESPACE)
        Ledger(self.kube, self.run).update_together(decide)
        for name, plan in plans.items():
            if plan.record:
                with self._locked(self._request(name)):
                    write_record(self.kube, self.run, name, None, plan.record)

    def _request(self, name: str) -> TenantRequest:
        """Return the request that the tenant's onboarding will have."""
        answered = set(self.params["answered"] or ())
        return replace(
            self.declared.request(name),
            machines=frozenset(self.params["machines"] or ()),
            answered=frozenset(each for each in SPEC if PREFIX + each in answered),
            is_state_answered=f"{PREFIX}state" in answered,
        )

    @contextlib.contextmanager
    def _locked(self, request: TenantRequest) -> Iterator[None]:
        lock = locked(self.kube, self.run, lock_name(request.namespace), Deadline(request.settings["timeout"]))
        with contextlib.nullcontext() if self.run.check_mode else lock:
            yield
