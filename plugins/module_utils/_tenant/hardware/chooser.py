"""Internal: judge the nodes that a tenant has by number, choose any that it lacks, and say why it cannot have more."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from ..._core.data import Object
from ..._core.errors import Failure, counted, listed, suggestion
from ..._kube.drain import is_down
from ..._kube.kinds import NODE
from ..._kube.objects import labels_of, selector
from ..._state.claim import Claim, Claims
from ..._state.hold import Holds, set_aside
from ..._state.node_gpus import Gpus
from ..._state.rebuild import marked_for
from ..._systems.gpu_operator.model import PRODUCT, model_of
from ..job import Onboarding
from .choice import Choice, Free, Owned, can_replace, choose
from .free_nodes import FreeNodes
from .volumes import volumes_tied_to


@dataclass(frozen=True)
class Outcome:
    nodes: list[str]
    unreplaced: Mapping[str, str] = field(default_factory=dict)
    """The failed nodes that stay, each with a sentence that says why."""
    new: Collection[str] = ()
    models: Collection[str] = ()
    """The GPU models of all its nodes, if some are new."""


class Chooser:
    """Chooses one tenant's nodes. It reads nothing but the ledger twice, so only that can change its answer."""

    def __init__(self, job: Onboarding, spoken_for: Collection[str] = (), planned: Collection[str] = ()) -> None:
        self._job, self._planned, self._host = job, planned, FreeNodes(job, spoken_for)
        self._recorded = job.stored.spec.nodes if job.stored else None

    def choose(self, claims: Claims) -> Outcome:
        job, count = self._job, self._job.spec.node_count or 0
        held, holds = claims.get(job.name, Claim("dedicated")), job.ledger.holds()
        own = [name for name in held.nodes if self._may_stay(name, held, holds)]
        failures = self.failures(own, held, holds)
        if len(own) == count and not failures:
            return Outcome(own)
        owned = [self._owned(name, own, held, has_failed=name in failures) for name in own]
        # A record has nodes that the claim lacks after a restore, and the tenant's volumes may be on those.
        room, preferred = self._host.room(claims, holds), self._planned or self._recorded or ()
        while True:
            free, barred = self._host.sort_out(own, claims, holds)
            free = [replace(node, is_planned=node.name in preferred) for node in free]
            choice = choose(count, owned, free, room)
            if self._host.can_be_emptied(choice.nodes, claims):
                break
        left = [node for node in free if node.name not in choice.nodes]
        if choice.missing:
            raise self._too_few(choice, barred | {node.name: "needed for shared guarantees" for node in left})
        unreplaced = {
            node.name: f"{node.name} ({failures[node.name]}), since {self._why_it_stays(node, own, left, barred)}"
            for node in owned
            if node.name in choice.unreplaced
        }
        for name in sorted(unreplaced.keys() & held.arriving):
            raise Failure(f"it cannot get node {unreplaced[name]}", "add a node, or lower tenant_node_count.")
        models = sorted({model.product for model in choice.nodes.values()} - {""})
        return Outcome([*choice.nodes], unreplaced, sorted(choice.nodes.keys() - set(own)), models)

    def failures(self, own: Collection[str], held: Claim, holds: Holds) -> dict[str, str]:
        """Say why each node is to be replaced. A reboot, a cordon or a fault that nobody has acted on is no reason."""
        found, aside, had = {}, set_aside(held, holds), self._job.ledger.gpus_had()
        for name in own:
            node, model = self._node(name), had[name].product if name in had else ""
            if node is None:
                found[name] = "its Node is gone"
            elif name in aside:
                found[name] = holds[name].reason.replace("-", " ")
            elif name in held.arriving and is_down(node):
                found[name] = "it went down while it arrived"
            elif model and model_of(node) not in ("", model) and not self._selects_model_of(node):
                found[name] = f"its GPUs are now {model_of(node)}"
        return found

    def _node(self, name: str) -> Object | None:
        return self._host.kube.get(NODE, name)

    def _selects_model_of(self, node: Object) -> bool:
        return self._job.spec.node_selector.get(PRODUCT) == labels_of(node)[PRODUCT]

    def _is_recorded(self, name: str) -> bool:
        return self._recorded is None or name in self._recorded

    def _may_stay(self, name: str, held: Claim, holds: Holds) -> bool:
        """Leave out the nodes that are on their way out, and those that a changed selector rejects.

        Labels come and go while a node restarts, so one that was chosen is judged only by the selector's new terms.
        """
        stored, is_recorded = self._job.stored, self._is_recorded(name)
        if name in held.leaving or (not is_recorded and name in set_aside(held, holds)):
            return False
        judged = stored.spec.node_selector.items() if stored and is_recorded else set()
        return self._job.spec.node_selector.items() - judged <= labels_of(self._node(name)).items()

    def _owned(self, name: str, own: Collection[str], held: Claim, *, has_failed: bool) -> Owned:
        job, node, model = self._job, self._node(name), self._model(name, own)
        volumes = self._volumes(name, own)
        heirs = frozenset.intersection(*volumes.values()) if volumes else None
        # Another tenant of the run may count on the nodes that this one would take.
        if name in self._planned or not model.count:
            heirs = frozenset()
        worth = (
            name in self._planned,
            job.name in marked_for(node) or name in held.arriving,
            self._is_recorded(name),
            bool(volumes),
            not self._host.is_listed(name),
            self._host.use_of(name),
        )
        return Owned(name, model, self._host.place_of(node), has_failed, heirs, worth)

    def _volumes(self, name: str, own: Collection[str]) -> dict[str, frozenset[str]]:
        return volumes_tied_to(self._host.kube, self._job.request, name, own)

    def _model(self, name: str, own: Collection[str]) -> Gpus:
        """Return the GPUs that a node had when it was well. If all trace of them is lost, go by its like."""
        had = self._job.ledger.gpus_had()

        def known(each: str) -> Gpus:
            return had.get(each) or Gpus.of(self._node(each) or {})

        if known(name).count:
            return known(name)
        alike = {known(each) for each in own if known(each).count}
        if not alike and self._job.spec.node_selector:
            alike = {gpus for node in self._host.matching.values() if (gpus := Gpus.of(node)).count}
        alike = {gpus for gpus in alike if known(name).product in ("", gpus.product)}
        return alike.pop() if len(alike) == 1 else known(name)

    def _why_it_stays(self, node: Owned, own: Collection[str], left: list[Free], barred: Mapping[str, str]) -> str:
        def is_like(name: str) -> bool:
            return model_of(self._host.matching[name]) == node.model.product or not node.model.product

        if not node.model.count:
            return "its model is no longer known. Name it in tenant_node_selector"
        fit = {each.name for each in left if can_replace(each.model, node.model)}
        if fit and node.name in self._planned:
            return "this run's plan had no replacement for it. Run again"
        if (volumes := self._volumes(node.name, own)) and not fit.intersection(*volumes.values()):
            return (
                f"no free node of its model can mount claim {listed(sorted(volumes))}. To give that data up, add "
                f"-e tenant_abandon_volumes={','.join(sorted(volumes))}"
            )
        others = {name: reason for name, reason in barred.items() if is_like(name)}
        others |= dict.fromkeys(fit, "needed for shared guarantees")
        model = f"{node.model.count} {node.model.product or 'GPUs'}"
        return f"no node with {model} is free" + (f": {_by_reason(others)}" if others else "")

    def _too_few(self, choice: Choice, barred: Mapping[str, str]) -> Failure:
        count, wanted = self._job.spec.node_count, self._job.spec.node_selector
        if not self._host.matching:
            hints = " ".join(_misspelt(wanted, list(map(labels_of, self._host.kube.find(NODE)))))
            return Failure(f"no node matches tenant_node_selector ({selector(wanted)})", f"correct it. {hints}")
        which = f"nodes that match tenant_node_selector ({selector(wanted)})" if wanted else "host's nodes"
        others = f"The others: {_by_reason(barred)}" if barred else "There are no others"
        return Failure(
            f"tenant_node_count is {count}, but it can have only {len(choice.nodes)} of the {which}. {others}",
            f"lower it, {'widen the selector, ' if wanted else ''}or add or free {counted(choice.missing, 'node')}.",
        )


def _by_reason(barred: Mapping[str, str]) -> str:
    groups: dict[str, list[str]] = {}
    for name, reason in sorted(barred.items()):
        groups.setdefault(reason, []).append(name)
    return ", ".join(f"{len(names)} {reason} ({listed(names, 3)})" for reason, names in groups.items())


def _misspelt(wanted: Mapping[str, str], nodes: list[dict[str, str]]) -> Iterator[str]:
    for key, value in sorted(wanted.items()):
        if not (values := {labels[key] for labels in nodes if key in labels}):
            yield f"No node has the label {key}. {suggestion(key, set().union(*nodes), otherwise='')}".strip()
        elif value not in values:
            yield f"No node has {key}={value}. {suggestion(value, values)}"
