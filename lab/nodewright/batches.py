"""Which nodes may work now: compartments, their strategies, and when they stop."""

from dataclasses import dataclass

from ..objects import Json, dig, now, selects
from .model import Node, Rollout

DEFAULT = "__default__"
_SAFEST_FIRST = ["fixed", "linear", "exponential", "none"]


@dataclass
class Compartment:
    rollout: Rollout
    name: str
    spec: Json
    nodes: list[Node]

    @property
    def strategy(self) -> tuple[str, Json]:
        strategies: dict[str, Json] = self.spec.get("strategy", {"none": {}})
        return next(iter(strategies.items()))

    @property
    def state(self) -> Json:
        statuses = self.rollout.status.setdefault("compartmentStatuses", {})
        state: Json = statuses.setdefault(self.name, {}).setdefault("batchState", {"currentBatch": 1})
        return state

    def ceiling(self, matched: int) -> int:
        budget = self.spec["budget"]
        return max(1, int(budget["count"] if "count" in budget else matched * budget["percent"] // 100))

    def batch(self, ready: list[Node]) -> list[Node]:
        """Every node that is in progress counts, however many the operator has marked so."""
        picked = self.rollout.status.setdefault("nodePriority", {})
        ready = [node for node in ready if node in self.nodes]
        if not any(node.status == "in_progress" for node in ready):
            self._evaluate()
        if self.state.get("shouldStop"):
            return []
        batch = [node for node in ready if node.status == "in_progress" or node.name in picked]
        # A failed node stays in the batch whatever the thresholds say, and on the old group an ignored one does too.
        left = [node for node in self.nodes if node.name in picked and not node.is_complete]
        if not batch and any(self.rollout.generation.is_old if n.is_ignored else n.status == "erroring" for n in left):
            return []
        batch = batch or ready[: self._size()]
        picked |= {node.name: picked.get(node.name, now()) for node in batch}
        return batch

    def report(self) -> None:
        completed = sum(node.is_complete for node in self.nodes)
        self.rollout.status.setdefault("compartmentStatuses", {})[self.name] = {
            "batchState": self.state,
            "matched": len(self.nodes),
            "ceiling": self.ceiling(len(self.nodes)),
            "inProgress": sum(node.status == "in_progress" for node in self.nodes),
            "completed": completed,
            "progressPercent": completed * 100 // max(1, len(self.nodes)),
        }

    def _size(self) -> int:
        (kind, settings), last = self.strategy, self.state.get("lastBatchSize", 0)
        if kind == "none":
            return self.ceiling(len(self.nodes))
        if kind == "fixed" or not last:
            return int(settings.get("initialBatch", 1))
        shrinks = self.state.get("lastBatchFailed") and self._is_careful()
        delta, factor = settings.get("delta", 1), settings.get("growthFactor", 2)
        if kind == "linear":
            return int(max(1, last - delta if shrinks else last + delta))
        return int(max(1, last // factor if shrinks else last * factor))

    def _is_careful(self) -> bool:
        processed = self.state.get("completedNodes", 0) + self.state.get("failedNodes", 0)
        return bool(processed * 100 // len(self.nodes) < self.strategy[1].get("safetyLimit", 50))

    def _evaluate(self) -> None:
        state, settings = self.state, self.strategy[1]
        counts = {
            "completedNodes": sum(node.is_complete for node in self.nodes),
            "failedNodes": sum(node.status == "erroring" for node in self.nodes),
        }
        passed, failed = (max(0, count - state.get(key, 0)) for key, count in counts.items())
        state |= counts
        if not passed + failed:
            return
        has_failed = passed * 100 // (passed + failed) < settings.get("batchThreshold", 100)
        failures = state.get("consecutiveFailures", 0) + 1 if has_failed else 0
        state |= {"lastBatchSize": passed + failed, "lastBatchFailed": has_failed, "consecutiveFailures": failures}
        state["currentBatch"] = state.get("currentBatch", 1) + 1
        if failures >= settings.get("failureThreshold", float("inf")) and self._is_careful():
            state["shouldStop"] = True


def compartments(rollout: Rollout, policy: Json | None) -> list[Compartment]:
    spec = (
        policy["spec"]
        if policy
        else {"default": {"budget": rollout.spec.get("interruptionBudget") or {"percent": 100}}}
    )
    named = [Compartment(rollout, each["name"], each, []) for each in dig(spec, "compartments", [])]
    default = Compartment(rollout, DEFAULT, spec["default"], [])

    def rank(compartment: Compartment) -> tuple[int, int, str]:
        matched = sum(selects(compartment.spec["selector"], node.labels) for node in rollout.nodes)
        return _SAFEST_FIRST.index(compartment.strategy[0]), compartment.ceiling(matched), compartment.name

    named.sort(key=rank)
    for node in rollout.nodes:
        next((each for each in named if selects(each.spec["selector"], node.labels)), default).nodes.append(node)
    return [*named, default]
