"""Internal: turn the rollout option into a DeploymentPolicy, and a policy into batches."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._core.names import check_dns_label
from ..._kube.client import Kube
from ..._kube.objects import labels_of, matches, name_of
from .api import Api
from .selectors import EXPRESSIONS, label_selector

DEFAULT_COMPARTMENT = "__default__"
_SAFEST_FIRST = ["fixed", "linear", "exponential"]
_MOST = 100_000
# Option: its field, its default, its least and its greatest value.
_NUMBERS = {
    "batch_size": ("initialBatch", 1, 1, _MOST),
    "delta": ("delta", 1, 1, _MOST),
    "growth_factor": ("growthFactor", 2, 2, _MOST),
    "batch_threshold": ("batchThreshold", 100, 1, 100),
    "failure_threshold": ("failureThreshold", 1, 0, _MOST),
    "safety_limit": ("safetyLimit", 100, 1, 100),
}
_ONLY_FOR = {"delta": "linear", "growth_factor": "exponential"}
_PACE: Object = {
    "strategy": {"type": "str", "choices": _SAFEST_FIRST},
    **{option: {"type": "int"} for option in _NUMBERS},
}
_COMPARTMENT = {
    "name": {"type": "str", "required": True},
    "node_selector": {"type": "dict"},
    "node_expressions": EXPRESSIONS,
    **_PACE,
}
ROLLOUT: Object = {
    "type": "dict",
    "options": {**_PACE, "compartments": {"type": "list", "elements": "dict", "options": _COMPARTMENT}},
}


def policy_spec(rollout: Object) -> Object:
    """Build a DeploymentPolicy's spec with every default written out, so that the webhook adds no riskier ones."""
    named: list[Object] = []
    for given in rollout.get("compartments") or []:
        name = check_dns_label("rollout.compartments: name", given["name"])
        where = f"rollout.compartments.{name}."
        selector = label_selector(given, "node_selector", "node_expressions", where)
        if not selector:
            raise Failure(f"compartment {name} selects every node", "give it a node_selector.")
        for other in named:
            if name == other["name"] or selector == other["selector"]:
                raise Failure(f"compartments {other['name']} and {name} share a name or a selector", "merge them.")
        named.append({"name": name, "selector": selector, **_pace(where, given, rollout)})
    spec = {"default": _pace("rollout.", rollout, {}), "resetBatchStateOnCompletion": True}
    return {**spec, "compartments": named} if named else spec


def _pace(where: str, given: Object, inherited: Object) -> Object:
    strategy = given.get("strategy") or inherited.get("strategy") or "fixed"
    settings = {}
    for option, (field, default, least, most) in _NUMBERS.items():
        value = next(each for each in (given.get(option), inherited.get(option), default) if each is not None)
        if not least <= value <= most:
            raise Failure(f"{where}{option} is {value}", f"write a number from {least} to {most}.")
        if _ONLY_FOR.get(option, strategy) != strategy:
            if given.get(option) is not None:
                raise Failure(f"{where}{option} has no effect on strategy {strategy}", f"use {_ONLY_FOR[option]}.")
        elif value:
            settings[field] = value
    return {"budget": {"count": settings["initialBatch"]}, "strategy": {strategy: settings}}


def budget_as_policy(spec: Object) -> Object:
    """Return the policy that is equivalent to the interruption budget of a resource without one."""
    return {"default": {"budget": spec.get("interruptionBudget") or {"percent": 100}}}


def policy_of(kube: Kube, api: Api, spec: Object) -> Object | None:
    """Return the spec of the policy that paces a resource, or None if it names one that is missing."""
    if not spec.get("deploymentPolicy"):
        return budget_as_policy(spec)
    policy: Object | None = dig(kube.get(api.policy_kind, spec["deploymentPolicy"]), "spec")
    return policy


def tolerates_failures(policy: Object) -> bool:
    """Say whether the policy allows for failed nodes, so that one does not end the wait while others can go on."""
    return any(
        each.get("failureThreshold") != 1 or min(each.get("batchThreshold", 100), each.get("safetyLimit", 50)) < 100
        for __, each in _strategies(policy)
    )


def grows(policy: Object) -> bool:
    return any(strategy != "fixed" for strategy, __ in _strategies(policy))


def _strategies(policy: Object) -> list[tuple[str, Object]]:
    paces = [policy["default"], *dig(policy, "compartments", [])]
    return [each for pace in paces for each in dig(pace, "strategy", {}).items()]


def batches(policy: Object, nodes: Sequence[Object], pending: Collection[str]) -> dict[str, list[list[str]]]:
    """Return each compartment's batches of the pending nodes, assuming none fails. Compartments run side by side."""
    found: dict[str, list[list[str]]] = {}
    for compartment, members in compartments(policy, nodes):
        queue, size = [name for name in members if name in pending], 0
        while queue:
            size = next_size(compartment, len(members), size)
            found.setdefault(compartment["name"], []).append(queue[:size])
            queue = queue[size:]
    return found


def compartments(policy: Object, nodes: Sequence[Object]) -> Iterator[tuple[Object, list[str]]]:
    """Yield each compartment with its nodes, in the order in which the operator takes them."""

    def safety(compartment: Object) -> tuple[int, int, str]:
        strategy = next(iter(dig(compartment, "strategy", {})), None)
        matched = sum(matches(compartment["selector"], labels_of(node)) for node in nodes)
        return [*_SAFEST_FIRST, None].index(strategy), _ceiling(compartment["budget"], matched), compartment["name"]

    default = {**policy["default"], "name": DEFAULT_COMPARTMENT, "selector": {}}
    left = sorted(nodes, key=lambda node: (dig(node, "metadata.creationTimestamp", ""), name_of(node)))
    for compartment in [*sorted(dig(policy, "compartments", []), key=safety), default]:
        members = [name_of(node) for node in left if matches(compartment["selector"], labels_of(node))]
        left = [node for node in left if name_of(node) not in members]
        yield compartment, members


def next_size(compartment: Object, matched: int, last: int) -> int:
    """Return the size of the batch after a good one, or of the first. With a strategy, the budget caps nothing."""
    unset = ("fixed", {"initialBatch": _ceiling(compartment["budget"], matched)})
    strategy, settings = next(iter(dig(compartment, "strategy", {}).items()), unset)
    if strategy == "fixed" or not last:
        return int(settings.get("initialBatch", 1))
    return int(last + settings.get("delta", 1) if strategy == "linear" else last * settings.get("growthFactor", 2))


def _ceiling(budget: Object, matched: int) -> int:
    return max(1, int(budget["count"] if "count" in budget else matched * budget.get("percent", 100) // 100))
