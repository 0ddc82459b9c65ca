"""Internal: the tasks that a plan leaves to Ansible, and the stages in which the playbook runs them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from ..._core.data import Object
from ..._tenant.remote_steps import FABRIC_CHECK, MACHINES, POOL_PARTITION


@dataclass(frozen=True)
class Task:
    """Holds what the playbook does on one tenant's inventory host. With only the names, that is nothing."""

    host: str
    name: str
    refusal: str = ""
    fault: str = ""
    """Why its run would fail after its changes, which a preview fails for too."""
    differs: bool = False
    wave: int = 0
    """The wave in which it is onboarded, counted from 1."""
    is_unknown: bool = False
    """Whether the plan says nothing of it, so that a preview needs its task too."""
    gives_back: bool = False
    to_hold: Sequence[str] = ()
    spoken_for: Sequence[str] = ()
    planned: Sequence[str] = ()
    waits_for: Sequence[str] = ()
    """The inventory hosts of the tenants that give back what it takes."""
    fabric: Object = field(default_factory=dict)
    """The steps that its rehearsal left to the fabric's role."""


def for_the_fabric(pending: Object, of_others: Collection[str]) -> Object:
    """Return the fabric's steps without the nodes that others own yet, whose ports it would refuse to plan for."""
    return {
        step: detail if step == POOL_PARTITION else {key: _without(value, of_others) for key, value in detail.items()}
        for step, detail in pending.items()
        if step != MACHINES
    }


def _without(value: object, nodes: Collection[str]) -> object:
    return [node for node in value if node not in nodes] if isinstance(value, list) else value


def turns(tasks: Sequence[Task], unchanged: Sequence[str], earlier: Collection[str], *, is_check: bool) -> list[Object]:
    """Return the variables of each host that has a part in the playbook's second play.

    `earlier` names the hosts that had one when the playbook was imported before, and that are still in its group.
    """
    has_handovers = any(task.gives_back for task in tasks)
    due = [_turn(task, is_check=is_check, has_handovers=has_handovers) for task in tasks]
    due = [turn for turn in due if turn["refusal"] or turn["differs"] or turn["wave"] or turn["fabric"]]
    # Ansible ends a whole playbook once all the hosts of one play have failed.
    idle = {*earlier, *(unchanged[:1] if due and all(turn["refusal"] for turn in due) else ())}
    idle -= {turn["host"] for turn in due}
    due += [_turn(Task(host, host), is_check=is_check, has_handovers=False) for host in sorted(idle)]
    stages = _stages(due)
    return [{**turn, "stages": stages} for turn in due]


def _turn(task: Task, *, is_check: bool, has_handovers: bool) -> Object:
    refusal = task.refusal or (task.fault if is_check else "")
    # A run asks the fabric before any node is given back. Without handovers, a tenant's own task asks in time.
    checks = {step: detail for step, detail in task.fabric.items() if step == FABRIC_CHECK and has_handovers}
    return {
        "host": task.host,
        "refusal": refusal and f"Tenant {task.name[:80]}: {refusal}",
        "differs": task.differs and is_check,
        "fabric": task.fabric if is_check else checks,
        "gives_back": task.gives_back and not is_check,
        "wave": task.wave if task.is_unknown or not is_check else 0,
        "to_hold": list(task.to_hold),
        "spoken_for": list(task.spoken_for),
        "planned": list(task.planned),
        "waits_for": list(task.waits_for),
    }


def _stages(due: Sequence[Object]) -> list[Object]:
    """Return the stages that any host needs. All hosts go through the same ones, which keeps them in step."""
    needed = {
        "verdict": any(turn["refusal"] or turn["differs"] for turn in due),
        "fabric": any(turn["fabric"] for turn in due),
        "give_back": any(turn["gives_back"] for turn in due),
    }
    waves = [{"name": "wave", "wave": wave} for wave in sorted({turn["wave"] for turn in due} - {0})]
    first: list[Object] = [{"name": name} for name, is_needed in needed.items() if is_needed]
    return [*first, *waves, *([{"name": "report"}] if waves else [])]
