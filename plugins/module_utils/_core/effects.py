"""Internal: the ways in which a change disrupts or destroys, as the plan lists them."""

from __future__ import annotations

from dataclasses import dataclass

DELETES, EVICTS, STOPS, RESTARTS, REVOKES = KINDS = ("deletes", "evicts", "stops", "restarts", "revokes")
"""The kinds of effect, in the plan's order. Only the first destroys data; the others disrupt."""


@dataclass(frozen=True)
class Effect:
    """Holds one thing that a change does to running work, to access or to data."""

    kind: str
    what: str
    """The words that follow the kind, as in "restarts its API". With pods, they say where: "on node gpu-07"."""
    tenant: str | None = None
    """The tenant that suffers it. None means the one that the change is for, and an empty string the host."""
    pods: tuple[str, ...] = ()
    """The pods concerned, each as NAMESPACE/NAME on the host. The plan counts and names them."""
