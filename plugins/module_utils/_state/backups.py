"""Internal: the last verified backup of each tenant, so that the audit needs no access to the store."""

from __future__ import annotations

from dataclasses import dataclass

from .entries import Entries


@dataclass(frozen=True)
class LastBackup:
    time: str = ""
    url: str = ""
    instance: str = ""
    """The UID of the namespace that was saved. A later tenant of the same name has another."""
    authority: str = ""
    """The fingerprint of the tenant's certificate authority."""


LAST_BACKUPS = Entries("backups", LastBackup, "delete it, and run backup.yml")
