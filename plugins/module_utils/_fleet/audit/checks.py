"""Internal: what the audit checks, and the result of one check."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Callable, NamedTuple

from ..._core.errors import Failure
from ..._core.run import Run
from ..._systems.infiniband.findings import FAIL, NOT_CHECKED, PASS

SEVERITIES = ("critical", "high", "medium", "low")
FLEET = ""
"""In place of a tenant's name."""


class Check(NamedTuple):
    severity: str
    title: str
    causes: tuple[str, ...] = ()
    """Checks whose failure explains this one's, which is then no finding of its own."""


CHECKS = {
    "inventory": Check("medium", "The inventory says what was last onboarded"),
    "ledger": Check("high", "The ledger holds the tenant's GPUs and nodes"),
    "admission-policy": Check("critical", "The admission policy and its binding are as installed"),
    "namespace": Check("critical", "The namespace turns the admission policy on"),
    "evasions": Check("critical", "Pods that try to evade the quota are refused", ("admission-policy", "namespace")),
    "default-runtime": Check("critical", "NVIDIA's is not the default container runtime"),
    "credentials": Check("critical", "The tenant's credentials open no other API"),
    "queue": Check("high", "The queue has the declared guarantee and cap"),
    "counted": Check("high", "The queue counts every GPU that the tenant's pods hold"),
    "placement": Check("medium", "The tenant's pods fill no shared GPU node, and are on no control-plane node"),
    "departments": Check("high", "Each department's quota is the sum of its tenants'", ("ledger",)),
    "capacity": Check("medium", "The guarantees fit the GPUs of the nodes that are ready"),
    "nodes": Check("critical", "The tenant's nodes, and no others, are fenced for it", ("ledger",)),
    "node-policy": Check("critical", "Held and dedicated nodes stay closed when they register again", ("ledger",)),
    "pool": Check("medium", "Shared tenants see the nodes of the pool, and no others", ("ledger", "nodes")),
    "held-nodes": Check("low", "No node is held"),
    "foreign-pods": Check("critical", "Only the tenant's pods run on its nodes"),
    "partition": Check("critical", "Ports are in their owner's InfiniBand partition, and in no other"),
    "fabric": Check("high", "The InfiniBand fabric meets its security profile"),
    "network-policy": Check("high", "The network policies are present, and none was added"),
    "network-enforcement": Check("high", "The network plugin enforces those policies"),
    "release": Check("high", "The Helm release and its objects are as installed"),
    "cluster": Check("high", "The control plane is in the declared state, and its API answers", ("release",)),
    "access": Check("high", "Logins, group bindings and published kubeconfigs are as declared"),
    "expiry": Check("medium", "No certificate or token is about to expire"),
    "stacks": Check("medium", "Stacks are healthy and as declared"),
    "rollouts": Check("medium", "Node packages are as declared, and no rollout is stuck"),
    "orphans": Check("medium", "Every tenant, queue, claim and partition is declared"),
    "complete": Check("high", "No error kept a check from running"),
}


@dataclass(frozen=True)
class Result:
    check: str
    tenant: str
    status: str
    evidence: str
    fix: str = ""
    severity: str = ""
    """Where it is not the check's own."""

    def redacted(self, run: Run) -> Result:
        return replace(self, evidence=run.redact(self.evidence))


def passed(check: str, tenant: str, evidence: str) -> Result:
    return Result(check, tenant, PASS, evidence)


def failed(check: str, tenant: str, evidence: str, fix: str, severity: str = "") -> Result:
    return Result(check, tenant, FAIL, evidence, fix, severity)


def not_checked(check: str, tenant: str, why: str) -> Result:
    return Result(check, tenant, NOT_CHECKED, why)


def guarded(checks: Iterable[str], tenant: str, look: Callable[[], Iterable[Result]]) -> list[Result]:
    """An error is a finding, so that a blind audit does not pass. It leaves the unfinished checks not checked."""
    results: list[Result] = []
    try:
        for result in look():
            results.append(result)
    # Any error, since a tenant can corrupt what is read from its cluster.
    except Exception as error:
        cause = str(error) if isinstance(error, Failure) else f"{type(error).__name__}: {error}"
        done = {result.check for result in results}
        results += [not_checked(check, tenant, "An error came first.") for check in checks if check not in done]
        results.append(failed("complete", tenant, sentence(cause), "Mend that, and audit again."))
    return results


def sentence(text: str) -> str:
    """Names keep their case, so only a known first word is capitalised."""
    first = text.partition(" ")[0]
    is_word = first in ("a", "cannot", "entry", "its", "namespace", "no", "pods", "queue", "stack", "task", "the")
    return (text[0].upper() + text[1:] if is_word else text).rstrip(".") + "."


def counted(number: float, noun: str) -> str:
    return f"{number:g} {noun}{'' if number == 1 else 's'}"
