"""Internal: refuse what the installed operator would get wrong, and no waiting task could put right."""

from __future__ import annotations

from ..._core.errors import Failure, listed
from .api import Operator
from .fleet import Fleet
from .plan import Plan
from .request import Request
from .rollout import tolerates_failures


def check_operator_can_run(operator: Operator, request: Request, fleet: Fleet, plan: Plan) -> None:
    """Refuse a rollout that is about to run and would hang or lose work."""
    upgrade = "upgrade NodeWright, or"
    if fleet.spec.get("serial") and operator.is_before(20) and (request.spec or plan.result["nodes"]):
        raise Failure(
            "with serial, NodeWright before v0.20 repeats one stage without end",
            f"{upgrade} order the packages with dependsOn instead.",
        )
    slow = [str(fate) for drain in plan.drains for fate in drain.slow_to_stop]
    if slow and operator.is_before(19) and plan.result["interrupt"] != "noop":
        raise Failure(
            f"NodeWright before v0.19 does not wait for evicted pods to stop, and would cut short {listed(slow, 3)}, "
            "whose grace period is longer than usual",
            f"{upgrade} name such pods in non_interrupt_labels, so that it waits for them to end.",
        )
    if request.wait:
        return
    if plan.result["interrupt"] and operator.is_before(20):
        raise Failure(
            "NodeWright before v0.20 gets past a disruption budget or a reboot only while this task waits for it",
            f"{upgrade} set wait: true.",
        )
    if request.policy and tolerates_failures(request.policy) and len(plan.result["batches"]) > 1:
        raise Failure(
            "rollout allows for failures, and NodeWright gets past a failed node only while this task waits for it",
            "set wait: true, or leave out failure_threshold, batch_threshold and safety_limit.",
        )
