"""Internal: rehearse one tenant of the plan, with the code that onboards it, against a ledger that is in memory."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..._core.data import Object
from ..._core.errors import Failure, without_long_words
from ..._core.run import Change, Deadline, Run
from ..._helm.program import helm_for
from ..._kube.client import Kube
from ..._kube.lock import clear_abandoned
from ..._kube.view import View
from ..._state.claim import Claim
from ..._state.ledger import DecidedHolds, Ledger
from ..._state.tenant_record import read_record
from ..._systems.vcluster.access import Access
from ..._systems.vcluster.lifecycle import lock_name
from ..._tenant import summary
from ..._tenant.access.kubeconfig_file import with_lasting_paths
from ..._tenant.give_back import give_dropped_nodes
from ..._tenant.input.request import TenantRequest
from ..._tenant.job import Job, Onboarding
from ..._tenant.onboard import check_may_go_on, describe, first_description, settle_host, settle_inside
from ..._tenant.reading import wanted_record
from ..._tenant.remote_steps import RemoteSteps
from ..._tenant.turn import Turn


@dataclass(frozen=True)
class Candidate:
    """Holds a tenant whose variables could be read, and whose host answers."""

    host: str
    """Its name in the inventory, which is nearly always the tenant's own."""
    request: TenantRequest
    view: View
    run: Run
    """The run that read its variables, and so knows their secrets."""

    @property
    def name(self) -> str:
        return self.request.name

    def wanted_nodes(self, held: Claim | None) -> set[str]:
        """Return the nodes that it asks for, which a blank answer takes from its record.

        One that asks by number gives no node back ahead of its turn, so for it these are the nodes that it has.
        """
        with contextlib.suppress(Failure):
            spec = wanted_record(self.request, Run(), read_record(self.view, self.name)).spec
            return set(held.nodes if held and spec.node_count else spec.nodes)
        return set(self.request.given.get("nodes", ()))


@dataclass
class Inside:
    """Holds what a rehearsal found beyond the host. No other tenant has a say in it, so it is looked for once."""

    changes: Sequence[Change] = ()
    fault: str = ""
    """Why the rehearsal stopped there. That refuses nothing, since a tenant could else block its own changes."""
    access: Access | None = None
    pending: Object = field(default_factory=dict)


@dataclass
class Rehearsal:
    """Holds what one tenant's run would do. Known secrets are taken out."""

    refusal: str = ""
    is_final: bool = False
    """Whether the refusal comes from beyond the host, where no other tenant has a say."""
    is_unknown: bool = False
    """Whether the plan could not tell, and leaves the tenant to a task of its own."""
    on_host: Sequence[Change] = ()
    inside: Inside = field(default_factory=Inside)
    warnings: Sequence[str] = ()
    is_left_open: bool = False
    """Whether a real run would have work that is no change, such as a wait."""
    pending: Object = field(default_factory=dict)
    claim: Claim | None = None
    chosen: Sequence[str] = ()
    """Its nodes, if it asks for them by number."""
    holds: DecidedHolds = field(default_factory=dict)
    """The holds that it would make, change or end."""
    description: Object = field(default_factory=dict)
    summary: Sequence[str] = ()

    @property
    def is_accepted(self) -> bool:
        return not self.refusal and not self.is_unknown

    @property
    def may_pass_later(self) -> bool:
        return bool(self.refusal) and not self.is_final


def rehearse(tenant: Candidate, view: Kube, ledger: Ledger, turn: Turn, earlier: Rehearsal | None = None) -> Rehearsal:
    """Rehearse the tenant's onboarding. What an earlier rehearsal found beyond the host is taken over."""
    found, request = Rehearsal(), tenant.request
    with _rehearsing(tenant, view, ledger, found) as plain, helm_for(view, request.helm_binary) as helm:
        run, remote, described = plain.run, plain.remote, first_description(request)
        job = settle_host(plain, helm, described, turn)
        check_may_go_on(job)
        clear_abandoned(view, run, lock_name(request.namespace))
        found.on_host, found.chosen = _redacted_changes(run, run.changes), job.record.chosen
        if earlier and earlier.is_accepted:
            _take_over(job, described, found, earlier)
        else:
            _rehearse_inside(job, described, found)
        if not found.inside.fault:
            described = with_lasting_paths(view, run, request, remote, described)
            found.description = run.redact({"state": "present", **described})
            found.summary = run.redact(summary.lines(view, found.description, "present", run, remote))
    return found


def rehearse_giving_back(tenant: Candidate, view: Kube, ledger: Ledger, turn: Turn) -> Rehearsal:
    found = Rehearsal()
    with _rehearsing(tenant, view, ledger, found) as job:
        give_dropped_nodes(job, turn)
        # The onboarding that follows shows the whole change of the record.
        found.on_host = _redacted_changes(job.run, [each for each in job.run.changes if each.subject.kind != "record"])
    return found


@contextlib.contextmanager
def _rehearsing(tenant: Candidate, view: Kube, ledger: Ledger, found: Rehearsal) -> Iterator[Job]:
    """Yield a job that shares nothing but the view with another tenant's, and note how it ends."""
    secrets, warnings = {*view.run.secrets, *tenant.run.secrets}, list(tenant.run.warnings)
    run = Run(check_mode=True, warnings=warnings, secrets=secrets, shared_folder=view.run.shared_folder)
    deadline = Deadline(tenant.request.settings["timeout"])
    job = Job(view, run, RemoteSteps({}), tenant.request, ledger.fork(run), deadline)
    try:
        yield job
    except Failure as failure:
        found.refusal = message_of(run, failure)
    # One tenant's broken state must not end the plan for all. Its own task meets the error again, and shows it.
    except Exception:
        found.is_unknown = True
    else:
        before, after = ledger.holds(), job.ledger.holds()
        found.holds = {node: after.get(node) for node in {*before, *after} if before.get(node) != after.get(node)}
        found.claim, found.pending = job.ledger.claims().get(tenant.name), job.remote.pending
        found.is_left_open = found.is_left_open or bool(run.left_open or run.skipped)
    found.warnings = run.redact(run.warnings)


def _rehearse_inside(job: Onboarding, described: Object, found: Rehearsal) -> None:
    run, start, on_host = job.run, len(job.run.changes), set(job.remote.pending)
    try:
        settle_inside(job, described)
    except Failure as failure:
        # Without a cluster only the variables can be at fault, and without other work there is nothing to block.
        if not job.stored or job.stored.has_cluster is False or not (run.changes or run.left_open or on_host):
            found.is_final = True
            raise
        found.inside.fault = message_of(run, failure)
    found.inside.changes = _redacted_changes(run, run.changes[start:])
    found.inside.access = None if found.inside.fault else job.access
    found.inside.pending = {step: detail for step, detail in job.remote.pending.items() if step not in on_host}


def _take_over(job: Onboarding, described: Object, found: Rehearsal, earlier: Rehearsal) -> None:
    found.inside, found.is_left_open = earlier.inside, earlier.is_left_open
    job.run.changes += earlier.inside.changes
    job.remote.pending |= earlier.inside.pending
    for warning in earlier.warnings:
        job.run.warn(warning)
    if earlier.inside.access:
        job.access = earlier.inside.access
        describe(job, described)
        described |= {key: value for key, value in earlier.description.items() if key not in described}


def message_of(run: Run, failure: Failure) -> str:
    return without_long_words(run.redact(str(failure)))


def _redacted_changes(run: Run, changes: Sequence[Change]) -> list[Change]:
    return [
        replace(
            change,
            subject=replace(change.subject, wording=run.redact(change.subject.wording)),
            before=_redacted(run, change.before),
            after=_redacted(run, change.after),
            effects=tuple(replace(effect, what=run.redact(effect.what)) for effect in change.effects),
        )
        for change in changes
    ]


def _redacted(run: Run, data: Any) -> Any:
    """Take the secrets out of a change's side, also where one is a mapping's key."""
    if isinstance(data, Mapping):
        return {run.redact(key): _redacted(run, value) for key, value in data.items()}
    return [_redacted(run, item) for item in data] if isinstance(data, (list, tuple)) else run.redact(data)
