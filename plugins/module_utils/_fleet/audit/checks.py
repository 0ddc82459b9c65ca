"""Internal: what the audit checks, and the result of one check."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Callable, NamedTuple

from ..._core.errors import Failure
from ..._core.run import Run
from ..._systems.infiniband.findings import FAIL, NOT_CHECKED, PASS
from ..._tenant.access.login import EXPIRY
from ..._tenant.checks import ACCESS, ADMITTED, LEDGER, NODES, RELEASE, ROLLOUTS, RUNNING, STACKS, Check
from ..._tenant.fences.queues import QUOTA
from ..._tenant.hardware.nodes import FOREIGN_PODS
from ..._tenant.layers import LAYERS

SEVERITIES = ("critical", "high", "medium", "low")
FLEET = ""
"""The tenant name of a result that concerns the whole fleet."""

_FENCES = ("admission-policy", "namespace", "storage", "datasets", "serving")
_IN_REPORT_ORDER = (
    Check("inventory", "medium", "The inventory says what was last onboarded"),
    LEDGER,
    Check("admission-policy", "critical", "The admission policy and its binding are as installed"),
    ADMITTED,
    Check("evasions", "critical", "Pods that try to evade the quota are refused", _FENCES),
    Check("default-runtime", "critical", "Pods get NVIDIA's container runtime only if they ask for it"),
    Check("credentials", "critical", "The tenant's credentials open no other API"),
    QUOTA,
    Check("counted", "high", "The queue counts every GPU that the tenant's pods hold"),
    Check("placement", "medium", "The tenant's pods fill no shared GPU node, and are on no control-plane node"),
    Check("departments", "high", "Each department's quota is the sum of its tenants'", ("ledger",)),
    Check("capacity", "medium", "The guarantees fit the GPUs of the nodes that are ready"),
    Check("node-pools", "high", "Each node is in the node pool that selects it, and each node pool has a scheduler"),
    Check("topology", "medium", "Every GPU node has a label for each level of its topology"),
    Check("gpu-health", "high", "Every GPU node in service is healthy, and has all its GPUs"),
    Check("gpu-driver", "high", "Every GPU node runs the current driver"),
    NODES,
    Check("node-policy", "critical", "Held and dedicated nodes stay closed when they register again", ("ledger",)),
    Check("pool", "medium", "Shared tenants see the nodes of the pool, and no others", ("ledger", "nodes")),
    Check("held-nodes", "low", "No node is held, other than healthy spares"),
    FOREIGN_PODS,
    Check("partition", "critical", "Ports are in their owner's InfiniBand partition, and in no other"),
    Check("fabric", "high", "The InfiniBand fabric meets its security profile"),
    Check("rdma", "high", "Pods have RDMA devices if their tenant was given them, and otherwise not"),
    Check("domains", "high", "Only the tenant serves its domains, and its certificates name no others"),
    Check("network-policy", "high", "The network policies are present, and none was added"),
    Check("network-enforcement", "high", "The network plugin enforces network policies"),
    RELEASE,
    RUNNING,
    ACCESS,
    EXPIRY,
    Check("rotation", "critical", "No rotation of credentials was left unfinished"),
    Check("backup", "high", "The last backup is recent, and has the current keys"),
    STACKS,
    ROLLOUTS,
    Check("budgets", "low", "A plain drain of the host keeps to the tenant's disruption budgets, and gets through"),
    Check("orphans", "medium", "Every tenant, queue, claim and partition is declared"),
    Check("complete", "high", "No error kept a check from running"),
)
_OF_LAYERS = [check for layer in LAYERS for check in (layer.audit, *layer.audit_by_kind.values()) if check]
CHECKS = {check.name: check for check in (*_IN_REPORT_ORDER, *_OF_LAYERS)}


class Probe(NamedTuple):
    """Holds one thing that the audit tried. Its words name no tenant, since a customer's report has them too."""

    what: str
    outcome: str
    status: str


@dataclass(frozen=True)
class Result:
    check: str
    tenant: str
    status: str
    evidence: str
    fix: str = ""
    severity: str = ""
    """The severity, if it differs from the check's own."""
    probes: tuple[Probe, ...] = ()

    def after(self, probes: Iterable[Probe]) -> Result:
        """Return the result with the probes that led to it."""
        return replace(self, probes=tuple(probes))

    def redacted(self, run: Run) -> Result:
        return replace(self, evidence=run.redact(self.evidence))


def passed(check: str, tenant: str, evidence: str) -> Result:
    return Result(check, tenant, PASS, evidence)


def failed(check: str, tenant: str, evidence: str, fix: str, severity: str = "") -> Result:
    return Result(check, tenant, FAIL, evidence, fix, severity)


def not_checked(check: str, tenant: str, why: str) -> Result:
    return Result(check, tenant, NOT_CHECKED, why)


def forbidden(what: str, *, is_refused: bool) -> Probe:
    """Return the probe of something that must be refused."""
    return Probe(what, "refused", PASS) if is_refused else Probe(what, "let in", FAIL)


def guarded(checks: Iterable[str], tenant: str, look: Callable[[], Iterable[Result]]) -> list[Result]:
    """Run `look`. An error becomes a finding, so a blind audit cannot pass, and unfinished checks are not checked."""
    results: list[Result] = []
    try:
        for result in look():
            results.append(result)
    # Catch any error, since a tenant can corrupt what is read from its cluster.
    except Exception as error:
        cause = str(error) if isinstance(error, Failure) else f"{type(error).__name__}: {error}"
        done = {result.check for result in results}
        results += [not_checked(check, tenant, "An error came first.") for check in checks if check not in done]
        results.append(failed("complete", tenant, sentence(cause), "Mend that, and audit again."))
    return results


def sentence(text: str) -> str:
    """Return the text as a sentence. Only a known first word is capitalised, so that names keep their case."""
    first = text.partition(" ")[0]
    is_word = first in ("a", "cannot", "entry", "its", "namespace", "no", "pods", "queue", "stack", "task", "the")
    return (text[0].upper() + text[1:] if is_word else text).rstrip(".") + "."
