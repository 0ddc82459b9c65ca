"""Internal: judge the tenants of one host together, and find an order in which one run achieves what is accepted.

A run goes in waves, and a wave's tenants run side by side. So a tenant joins a wave only if it passes both alone and
beside the most that the wave's others hold at any moment. One that is refused tries again in the next wave, after
these have given back. A node that passes between two tenants is given back before the first wave, so two can swap.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from ..._core.errors import listed
from ..._core.run import Run
from ..._kube.view import View
from ..._state.claim import Claim
from ..._state.ledger import DecidedHolds, Ledger
from ..._tenant.turn import Turn
from .freed import FreedView, freed_nodes
from .rehearsal import Candidate, Rehearsal, rehearse, rehearse_giving_back

# Most of a running tenant's rehearsal is spent waiting for its own API.
_TENANTS_AT_ONCE = 8


@dataclass
class Ruling:
    """Holds the plan's decision on one tenant."""

    rehearsal: Rehearsal
    wave: int = 1
    giving_back: Rehearsal | None = None
    """What it does before the first wave, if anything."""
    to_hold: Sequence[str] = ()
    waits_for: Collection[str] = ()
    """The tenants that give back what it takes."""


@dataclass
class Judgement:
    rulings: dict[str, Ruling]
    ledger: Ledger
    """The ledger once the run has ended."""


@dataclass
class _Handovers:
    """Holds who gives nodes back before the first wave."""

    to_hold: dict[str, list[str]] = field(default_factory=dict)
    """For each giver, the nodes that stay held for their takers."""
    givers: dict[str, set[str]] = field(default_factory=dict)
    """For each taker, its givers."""

    @property
    def parties(self) -> set[str]:
        return {*self.to_hold, *self.givers}


class Judge:
    def __init__(self, tenants: Sequence[Candidate], ledger: Ledger) -> None:
        self._tenants, self._ledger, self._claims = {each.name: each for each in tenants}, ledger, ledger.claims()
        self.spoken_for = frozenset(node for each in tenants for node in each.request.given.get("nodes", ()))
        """The nodes that a tenant of this run lists."""
        self._alone: Mapping[str, Rehearsal] = {}
        self._views: dict[object, View] = {}

    def judge(self) -> Judgement:
        self._alone = self._rehearse_each(list(self._tenants), self._ledger)
        contenders = [name for name, found in self._alone.items() if self._contends(name, found)]
        judgement = self._judge_contenders(contenders)
        others = {name: Ruling(found) for name, found in self._alone.items()}
        return Judgement({**others, **judgement.rulings}, judgement.ledger)

    def rehearse(self, name: str, ledger: Ledger, earlier: Rehearsal | None) -> Rehearsal:
        """Rehearse a tenant as if the run had brought the ledger this far."""
        turn = Turn(spoken_for=self.spoken_for)
        return rehearse(self._tenants[name], self.view_at(name, ledger), ledger, turn, earlier)

    def view_at(self, name: str, ledger: Ledger) -> View:
        view = self._tenants[name].view
        freed = {} if ledger is self._ledger else freed_nodes(self._claims, ledger.claims())
        return self._views.setdefault((view, *sorted(freed)), FreedView(view, freed)) if freed else view

    def _contends(self, name: str, found: Rehearsal) -> bool:
        """Say whether the tenant's verdict may depend on another's, or another's on its."""
        if not found.is_accepted:
            return found.may_pass_later
        return bool(found.holds) or found.claim != self._claims.get(name)

    def _rehearse_each(self, names: Sequence[str], ledger: Ledger) -> dict[str, Rehearsal]:
        with ThreadPoolExecutor(_TENANTS_AT_ONCE) as pool:
            return dict(zip(names, pool.map(lambda name: self.rehearse(name, ledger, self._alone.get(name)), names)))

    def _judge_contenders(self, names: Sequence[str]) -> Judgement:
        """Try the run until no tenant that gives a node back early, or takes such a node, is refused."""
        wanted = {name: self._tenants[name].wanted_nodes(self._claims.get(name)) for name in names}
        dropped = {
            name: set(claim.nodes) - wanted[name]
            for name in names
            if (claim := self._claims.get(name)) and claim.isolation == "dedicated" and not claim.closing
        }
        barred: dict[str, Ruling] = {}
        exchanging: dict[str, Ruling] = {}
        while True:
            handovers = self._handovers([name for name in names if name not in barred], wanted, dropped, exchanging)
            judgement = self._try(names, handovers)
            refused = {name: each for name, each in judgement.rulings.items() if not each.rehearsal.is_accepted}
            if parties := handovers.parties & refused.keys():
                barred |= {name: exchanging.get(name, refused[name]) for name in parties}
                continue
            # A tenant takes its new nodes before it gives up the old ones, unless the pool cannot spare them so long.
            untried = refused.keys() - barred.keys()
            hopeful = [name for name in untried if dropped.get(name) and wanted[name] - set(self._claims[name].nodes)]
            if not hopeful:
                # Without its handover, a tenant meets that lack first, which would hide why it was refused.
                judgement.rulings |= {name: barred[name] for name in barred.keys() & refused.keys()}
                for name in refused:
                    givers = [other for other in sorted(refused) if dropped.get(other, set()) & wanted[name]]
                    self._name_refused_givers(name, judgement.rulings[name], givers)
                return judgement
            exchanging |= {name: refused[name] for name in hopeful}

    def _name_refused_givers(self, name: str, ruling: Ruling, givers: Sequence[str]) -> None:
        """Say why a node stays with its owner, since the refusal advises what the inventory already asks for."""
        if givers and ruling.rehearsal.refusal and ruling.rehearsal.refusal == self._alone[name].refusal:
            note = f"Tenant {listed(givers)} would give it back, but is refused too."
            ruling.rehearsal = _noting(ruling.rehearsal, note)

    def _handovers(
        self,
        names: Sequence[str],
        wanted: Mapping[str, set[str]],
        dropped: Mapping[str, set[str]],
        exchanging: Collection[str],
    ) -> _Handovers:
        handovers = _Handovers({name: [] for name in names if name in exchanging})
        owners = {node: name for name in names for node in dropped.get(name, ())}
        for taker in self._in_order(names, ()):
            for node in sorted(wanted[taker] & owners.keys()):
                giver = owners.pop(node)
                handovers.givers.setdefault(taker, set()).add(giver)
                packages = [self._tenants[name].request.settings["cleaning_package"] for name in (giver, taker)]
                # One cleaning then serves both. Any other node goes by way of the pool, on each tenant's own terms.
                is_held = packages[0] is not None and packages[0] == packages[1]
                handovers.to_hold.setdefault(giver, []).extend([node] if is_held else [])
        return handovers

    def _in_order(self, names: Collection[str], takers: Collection[str]) -> list[str]:
        """Sort the tenants by who is served first where there is not enough for all."""

        def rank(name: str) -> tuple[bool, bool, bool, str]:
            # One that may overcommit is never refused for GPUs, so the others must fit beside it.
            may_overcommit = self._tenants[name].request.settings["overcommit"]
            return not may_overcommit, name not in takers, name not in self._claims, name

        return sorted(names, key=rank)

    def _try(self, names: Sequence[str], handovers: _Handovers) -> Judgement:
        ledger, rulings = self._ledger, {name: Ruling(self._alone[name]) for name in names}
        waiting = self._in_order(names, handovers.givers)
        for name, to_hold in sorted(handovers.to_hold.items()):
            turn = Turn(gives_back=True, to_hold=to_hold)
            found = rehearse_giving_back(self._tenants[name], self.view_at(name, ledger), ledger, turn)
            if found.is_accepted:
                rulings[name].giving_back, rulings[name].to_hold = found, to_hold
                ledger = _with(ledger, name, found.claim, found.holds)
            else:
                rulings[name].rehearsal = found
                waiting.remove(name)
        wave, done, have_given = 0, list[str](), set[str]()
        while waiting:
            wave += 1
            found_in_wave = self._wave(waiting, ledger, done)
            for name, found in found_in_wave.items():
                waits_for = {*handovers.givers.get(name, ()), *have_given}
                rulings[name] = replace(rulings[name], rehearsal=found, wave=wave, waits_for=waits_for)
            accepted = {name: found for name, found in found_in_wave.items() if found.is_accepted}
            for name, found in accepted.items():
                have_given |= {name} if _gives_back(ledger.claims().get(name), found) else set()
                ledger = _with(ledger, name, found.claim, found.holds)
            done += accepted
            later = [name for name in waiting if name not in found_in_wave or found_in_wave[name].may_pass_later]
            waiting = later if accepted else []
        return Judgement(rulings, ledger)

    def _wave(self, names: Sequence[str], start: Ledger, done: Sequence[str]) -> dict[str, Rehearsal]:
        alone = self._alone if start is self._ledger else self._rehearse_each(names, start)
        results, peak, accepted = {}, start, list[str]()
        for name in self._sparing_named_pkeys(names, alone):
            found = alone[name]
            if found.is_accepted and accepted:
                found = self.rehearse(name, peak, found)
            if found.is_accepted and found.claim:
                held = start.claims().get(name, Claim(found.claim.isolation))
                new_holds = {node: hold for node, hold in found.holds.items() if hold and node not in start.holds()}
                peak = _with(peak, name, held.on_the_way_to(found.claim), new_holds)
                accepted.append(name)
            elif found.refusal and not self._alone[name].refusal:
                found = _noting(found, f"That counts what this run gives to {listed(sorted([*done, *accepted]))}.")
            results[name] = found
        return results

    def _sparing_named_pkeys(self, names: Sequence[str], alone: Mapping[str, Rehearsal]) -> list[str]:
        """Leave for the next wave a tenant that takes any free PKey, if it could take one that another names."""
        new = [name for name in names if (claim := alone[name].claim) and claim.pkey]
        new = [name for name in new if name not in self._claims or not self._claims[name].pkey]
        any_free = {name for name in new if "ib_pkey" not in self._tenants[name].request.given}
        return [name for name in names if name not in any_free or len(any_free) == len(new)]


def _noting(refused: Rehearsal, note: str) -> Rehearsal:
    return replace(refused, refusal=f"{refused.refusal} {note}")


def _gives_back(held: Claim | None, found: Rehearsal) -> bool:
    shrinks = bool(held and found.claim and replace(held.on_the_way_to(found.claim), arriving=[]) != found.claim)
    return shrinks or None in found.holds.values()


def _with(ledger: Ledger, name: str, claim: Claim | None, holds: DecidedHolds) -> Ledger:
    later = ledger.fork(Run(check_mode=True))
    later.update(name, lambda _claims: claim)
    later.update_holds(lambda _claims, _holds: holds)
    return later
