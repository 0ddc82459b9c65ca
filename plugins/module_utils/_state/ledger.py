"""Internal: who owns which name, nodes and GPUs, and which nodes are held.

All claims share one ConfigMap, so that one compare-and-swap grants a tenant all that it asks for, or nothing.
"""

from __future__ import annotations

import copy
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Callable

from .._core.data import Object, dig
from .._core.errors import Failure, listed
from .._core.run import Run, Subject
from .._core.turns import turn_to_write
from .._kube.client import Kube
from .._kube.conflicts import retry_conflicts
from . import node_gpus
from .claim import Claim, Claims
from .history import Page, Terms, pages, seconds_of
from .hold import Holds
from .ledger_entries import (
    ACCEPTANCE_KEY,
    GPUS_KEY,
    LEDGER_NAME,
    Contents,
    Decided,
    DecidedHolds,
    claimed_names,
    contents_of,
    fault_of,
    former_terms,
    latest_contents,
    stored_contents,
    write_entries,
)
from .machine_identity import renamed_holds
from .new_nodes import unaccepted_nodes, with_new_nodes
from .node_gpus import GpusByNode
from .node_policy import NEW_NODES
from .rebuild import Gap, rebuild_claims, shown_holds, unclaimed_tenants

__all__ = ["LEDGER_NAME", "Decided", "DecidedHolds", "Ledger", "NewHolds", "claimed_names", "contents_of"]

_GPUS = Subject("gpus", "nodes", "the record of the GPUs that nodes have")
_ACCEPTANCE = Subject("acceptance", "nodes", "the acceptance of new nodes")
_OPTIONAL = json.dumps("optional")

NewHolds = Callable[[Holds], Holds]
"""A function from the stored holds to those that are to be added or replaced."""


class Ledger:
    """Reads and updates claims and holds. A missing or damaged claim is rebuilt from what the cluster shows.

    In check mode the ledger remembers what it would have written, so that later steps plan on it.
    """

    def __init__(self, kube: Kube, run: Run, partitions: Object | None = None) -> None:
        self._kube, self._run, self._partitions = kube, run, partitions
        self._planned: Contents | None = None
        self._is_whole = False
        self._lost_holds: Holds | None = None
        self._policy_requires_acceptance = False
        self._accepted: frozenset[str] = frozenset()

    def fork(self, rehearsal: Run) -> Ledger:
        """Return a ledger for a check-mode run, which plans on from where this one stands and reads nothing again."""
        fork = copy.copy(self)
        fork._run, fork._planned, fork._lost_holds = rehearsal, self._read(), self._find_lost_holds()
        return fork

    def claims(self) -> Claims:
        return self._read().claims

    def holds(self) -> Holds:
        """Return the held nodes, also those that only the node policy or a label still shows, and new ones."""
        lost, contents = self._find_lost_holds(), self._planned or self._read_stored()
        return with_new_nodes({**lost, **contents.holds}, self._new_nodes(contents))

    def requires_acceptance(self) -> bool:
        return self._requires_acceptance(self._planned or self._read_stored())

    def require_acceptance(self, *, is_required: bool) -> None:
        """Record whether every new node is held until it has passed its tests."""
        entry = "required" if is_required else "optional"

        def attempt() -> None:
            contents = self._read()
            if contents.entries.get(ACCEPTANCE_KEY) != json.dumps(entry):
                write_entries(self._kube, self._run, contents, {ACCEPTANCE_KEY: entry})
                self._run.change(
                    _ACCEPTANCE, {"required": self._requires_acceptance(contents)}, {"required": is_required}
                )
                if self._run.check_mode:
                    self._planned = replace(contents, entries={**contents.entries, ACCEPTANCE_KEY: json.dumps(entry)})

        with turn_to_write(self._run, "ledger"):
            retry_conflicts(attempt)

    def plan_as_accepted(self, nodes: Iterable[str]) -> None:
        """Have a rehearsal go on as if it had labelled these nodes."""
        if self._run.check_mode:
            self._accepted = self._accepted.union(nodes)

    def gpus_had(self) -> GpusByNode:
        """Return the most GPUs that each node has had, and of which product."""
        return (self._planned or self._read_stored()).gpus

    def update_gpus(self, decide: Callable[[GpusByNode], GpusByNode]) -> None:
        """Change what is remembered of nodes' GPUs. If another run writes first, the decision is made again."""

        def attempt() -> None:
            contents = self._read()
            had = contents.gpus
            if (has := decide(had)) is had or has == had:
                return
            entry, differing = node_gpus.to_stored(has), {name for name, _ in had.items() ^ has.items()}
            write_entries(self._kube, self._run, contents, {GPUS_KEY: entry})
            self._run.change(_GPUS, *(node_gpus.to_stored(_only(differing, side)) for side in (had, has)))
            if self._run.check_mode:
                self._planned = replace(contents, entries={**contents.entries, GPUS_KEY: json.dumps(entry)})

        if decide(had := self.gpus_had()) is not had:
            with turn_to_write(self._run, "ledger"):
                retry_conflicts(attempt)

    def history(self) -> tuple[dict[str, Terms], Iterator[Page], int]:
        """Return each tenant's terms, the pages of changes that led to them, and when the ledger was made."""
        contents = self._read()
        made = dig(contents.live, "metadata.creationTimestamp")
        terms = {name: Terms.of(claim, contents.holds) for name, claim in contents.claims.items()}
        return terms, pages(self._kube, contents.live), seconds_of(made) if made else 0

    def gaps(self) -> Mapping[str, Gap]:
        """Return the tenants whose claim is missing or damaged."""
        return self._read().gaps

    def exists(self) -> bool:
        """Say whether this cluster has, or once had, a tenant."""
        contents = self._read()
        return bool(contents.live or contents.claims)

    def check_is_whole(self) -> None:
        """Raise if a claim is missing or damaged, for a run that needs every claim exactly and cannot rebuild one."""
        for name, gap in self.gaps().items():
            raise Failure(f"{gap.fault}", f"run onboard-tenant.yml -e tenant_name={name}, which rebuilds it.")

    def fill_gaps(self) -> None:
        """Store the rebuilt claims, or refuse if one of them is in doubt."""

        def decide(contents: Contents) -> Decided:
            if doubts := [gap.refusal for gap in contents.gaps.values() if gap.doubt]:
                raise doubts[0]
            return {name: gap.claim for name, gap in contents.gaps.items()}

        self._update(lambda contents: (decide(contents), {}))

    def store_lost_holds(self) -> None:
        """Store the holds that only the cluster shows, those of new nodes included."""
        lost = self._find_lost_holds()
        if new := self._new_nodes(self._planned or self._read_stored()):
            self.update_holds(lambda _, holds: {node: holds[node] for node in (new & holds.keys()) - lost.keys()})
        if not lost:
            return
        renamed = {hold.machine: node for node, hold in lost.items() if hold.machine}

        def decide(_claims: Claims, holds: Holds) -> DecidedHolds:
            # The old name forgets the machine, or releasing the new one would hold it again.
            former = {node: replace(hold, machine="") for node, hold in holds.items() if hold.machine in renamed}
            return former | {node: holds[node] for node in lost}

        self.update_holds(decide)
        if renamed:
            self._run.warn(f"A held machine has joined under the name {listed(sorted(renamed.values()))}, held too.")
        if missing := sorted(node for node, hold in lost.items() if not hold.machine):
            self._run.warn(f"The ledger had lost the hold of {listed(missing)}, which is now stored again.")

    def update_holds(self, decide: Callable[[Claims, Holds], DecidedHolds]) -> None:
        """Set or remove holds in one write. If another run writes first, the decision is made again."""
        lost = self._find_lost_holds()

        def decide_on(contents: Contents) -> tuple[Decided, DecidedHolds]:
            return {}, decide(contents.claims, with_new_nodes({**lost, **contents.holds}, self._new_nodes(contents)))

        self._update(decide_on)

    def update(self, name: str, decide: Callable[[Claims], Claim | None]) -> Claim | None:
        """Set or remove a tenant's claim."""
        return self.update_together(lambda claims: {name: decide(claims)})[name]

    def update_together(self, decide: Callable[[Claims], Decided]) -> Decided:
        """Set or remove claims in one write. If another run writes first, the decision is made again."""
        return self._update(lambda contents: (decide(contents.claims), {}))

    def amend(self, name: str, change: Callable[[Claim], Claim], hold: NewHolds | None = None) -> Claim:
        """Change a tenant's claim and, in the same write, hold the nodes that it lets go."""

        def decide(contents: Contents) -> tuple[Decided, DecidedHolds]:
            if name not in contents.claims:
                return {name: None}, {}
            return {name: change(contents.claims[name])}, hold(contents.holds) if hold else {}

        claim = self._update(decide)[name]
        if claim is None:
            raise Failure("its claim has just vanished from the ledger", "run again.")
        return claim

    def _update(self, decide: Callable[[Contents], tuple[Decided, DecidedHolds]]) -> Decided:
        def attempt() -> Decided:
            contents = self._read()
            decided, holds = decide(contents)
            if changes := contents.changes(decided, holds):
                entries = {key: change.after for key, change in changes}
                write_entries(self._kube, self._run, contents, entries, former_terms(contents, decided, holds))
            self._run.changes += [change for _key, change in changes]
            if self._lost_holds:
                self._lost_holds = {node: hold for node, hold in self._lost_holds.items() if node not in holds}
            if self._run.check_mode:
                self._planned = replace(
                    contents,
                    stored={name: claim for name, claim in {**contents.stored, **decided}.items() if claim},
                    holds={node: hold for node, hold in {**contents.holds, **holds}.items() if hold},
                    gaps={name: gap for name, gap in contents.gaps.items() if name not in decided},
                )
            return decided

        with turn_to_write(self._run, "ledger"):
            return retry_conflicts(attempt)

    def _find_lost_holds(self) -> Holds:
        if self._lost_holds is None:
            # A hold enters the ledger before its node is marked and leaves it after, so one that another run is
            # making or ending shows in one of these two reads of the ledger.
            before, shown = self._read_stored().holds, self._kube.once(shown_holds)
            lost, self._policy_requires_acceptance = shown.keys() - {*before, NEW_NODES}, NEW_NODES in shown
            if lost:
                self._kube.node_cache.forget()
                shown = self._kube.once(shown_holds)
                lost = (lost & shown.keys()) - self._kube.once(latest_contents).holds.keys()
            self._lost_holds = {**{node: shown[node] for node in sorted(lost)}, **renamed_holds(self._kube, before)}
        return self._lost_holds

    def _requires_acceptance(self, contents: Contents) -> bool:
        """Follow the ledger's entry, where any but a clear no is a yes. Without one, follow the node policy's copy."""
        self._find_lost_holds()
        entry = contents.entries.get(ACCEPTANCE_KEY)
        return self._policy_requires_acceptance if entry is None else bool(entry != _OPTIONAL)

    def _new_nodes(self, contents: Contents) -> frozenset[str]:
        is_required = self._requires_acceptance(contents)
        return self._kube.once(unaccepted_nodes) - self._accepted if is_required else frozenset()

    def _read(self) -> Contents:
        if self._planned:
            return self._planned
        contents = self._read_stored()
        if self._is_whole and not contents.damaged:
            return contents
        names = self._kube.once(unclaimed_tenants, frozenset(contents.stored)) | contents.damaged
        if names:
            # Another run may have onboarded such a tenant since the ledger was read.
            names -= self._kube.once(latest_contents).stored.keys()
            contents = self._read_stored()
        self._is_whole = not names
        if not names:
            return contents
        faults = {name: fault_of(name, is_damaged=name in contents.damaged) for name in sorted(names)}
        self._kube.node_cache.forget()
        gaps = rebuild_claims(self._kube, faults, contents.stored, self._partitions)
        # Another run may have rebuilt such a claim meanwhile.
        contents = self._read_stored()
        return replace(contents, gaps={name: gap for name, gap in gaps.items() if name not in contents.stored})

    def _read_stored(self) -> Contents:
        return self._kube.once(stored_contents)


def _only(names: set[str], gpus: GpusByNode) -> GpusByNode:
    return {name: gpus[name] for name in names & gpus.keys()}
