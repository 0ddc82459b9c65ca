"""Internal: the audit's checks that several layers share. A check of one layer is in that layer's file."""

from __future__ import annotations

from typing import NamedTuple


class Check(NamedTuple):
    name: str
    severity: str
    title: str
    causes: tuple[str, ...] = ()
    """The checks whose failure would explain this one's, which is then not reported as a separate finding."""


LEDGER = Check("ledger", "high", "The ledger holds the tenant's GPUs and nodes")
ADMITTED = Check("namespace", "critical", "The namespace turns the admission policy on")
NODES = Check("nodes", "critical", "The tenant's nodes, and no others, are fenced for it", ("ledger",))
RELEASE = Check("release", "high", "The Helm release and its objects are as installed")
RUNNING = Check("cluster", "high", "The control plane is in the declared state, and its API answers", ("release",))
ACCESS = Check("access", "high", "Logins, group bindings and published kubeconfigs are as declared")
STACKS = Check("stacks", "medium", "Stacks are healthy and as declared")
ROLLOUTS = Check("rollouts", "medium", "Node packages are as declared, and no rollout is stuck")
