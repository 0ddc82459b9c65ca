"""Internal: the nodes of a dedicated tenant that asks for a number of them. Later layers see them as if listed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from ..._core.data import Object
from ..._core.errors import Failure, listed
from ..._core.input import labels, whole_number
from ..._kube.kinds import NODE
from ..._state.claim import Claim, Claims
from ..._state.hold import QUARANTINED, Hold
from ..job import Onboarding
from ..layer import Layer

if TYPE_CHECKING:
    from .chooser import Chooser


class ChoiceOutdated(Exception):
    """Raised before the claim is written, if another run has changed the ledger so that the choice would differ."""


def _count(what: str, value: object) -> int:
    if not (count := whole_number(what, value)):
        raise Failure(f"{what} is 0", "write 1 or more, or offboard the tenant.")
    return count


def _selector(what: str, value: object) -> dict[str, str]:
    """Read labels as a mapping, or as kubectl takes them: key=value,key=value."""
    terms = re.split(r"\s*[,\n]\s*", value.strip()) if isinstance(value, str) else []
    if terms and all(pairs := [re.fullmatch(r"([^\s:{=]+)\s*==?\s*(\S*)", term) for term in terms]):
        value = {pair[1]: pair[2] for pair in pairs if pair}
        if len(value) < len(terms):
            raise Failure(f"{what} has a label twice, and a node has only one value for it", "keep one.")
    return labels(what, value)


class CountedNodes(Layer):
    """The layer that chooses. A pass without a turn, such as the audit's, keeps the nodes of the record."""

    variables = {"node_count": _count, "node_selector": _selector}

    def check(self, job: Onboarding) -> None:
        if not job.spec.node_count:
            return
        claims = job.ledger.claims()
        held = claims.get(job.name, Claim("dedicated"))
        # The grant refuses any other tenant, and for a better reason than a lack of nodes.
        if job.turn and held.isolation == "dedicated" and not held.closing:
            job.chooser = _chooser(job)
            job.choice = job.chooser.choose(claims)
            job.tenant = replace(job.tenant, spec=replace(job.spec, nodes=job.choice.nodes))
            job.record = job.record.with_nodes(job.choice.nodes)

    def claim(self, job: Onboarding, wanted: Claim, claims: Claims) -> Claim:
        """Choose again from the very claims that the write replaces, since the other layers checked these nodes."""
        if job.chooser and job.chooser.choose(claims).nodes != job.spec.nodes:
            raise ChoiceOutdated
        return wanted

    def ensure(self, job: Onboarding) -> None:
        if job.spec.node_count and job.set_aside:
            gone = [name for name in sorted(job.set_aside) if not job.kube.get(NODE, name)]
            hold = Hold(QUARANTINED, note="its Node was deleted")
            job.ledger.update_holds(lambda _claims, holds: {name: hold for name in gone if name not in holds})
        if not job.choice:
            return
        for sentence in job.choice.unreplaced.values():
            job.run.warn(f"Tenant {job.name} is short of a node. It keeps {sentence}.")
        if job.choice.new and len(job.choice.models) > 1:
            job.run.warn(
                f"Tenant {job.name} has nodes of several models ({listed([*job.choice.models])}). To rule that out, "
                "name one in tenant_node_selector."
            )

    def describe(self, job: Onboarding) -> Object:
        return {"unreplaced": sorted(job.choice.unreplaced) if job.choice else []}


def failed_nodes(job: Onboarding) -> Iterator[tuple[str, str]]:
    """Yield each chosen node that onboarding would try to replace, with the reason."""
    if job.spec.node_count:
        yield from _chooser(job).failures(job.spec.nodes, job.held, job.ledger.holds()).items()


def _chooser(job: Onboarding) -> Chooser:
    # Most tenants have no use for it.
    from .chooser import Chooser

    return Chooser(job, job.turn.spoken_for, job.turn.planned) if job.turn else Chooser(job)
