"""Internal: the certificate authorities that rotations have revoked. An entry outlives its tenant, as backups do."""

from __future__ import annotations

from dataclasses import dataclass, field

from .entries import Entries


@dataclass(frozen=True)
class Rotation:
    revoked: list[str] = field(default_factory=list)
    """The fingerprints of the tenant's former authorities."""
    unfinished: str = ""
    """The UID of the tenant's namespace, from a rotation's first write to its last."""


ROTATIONS = Entries("rotations", Rotation, "restore it from a backup, or delete it and restore no earlier backup")
