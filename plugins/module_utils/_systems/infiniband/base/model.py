"""Internal: the model of a fabric that UFM and OpenSM share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from ...._core.data import Object
from ...._core.errors import Failure, suggestion
from .guids import format_guid


class Member(NamedTuple):
    membership: str = "full"
    index0: bool = True


@dataclass(frozen=True)
class Partition:
    """An InfiniBand partition. One without members does not exist: both managers drop it."""

    pkey: int
    members: Mapping[int, Member] = field(default_factory=dict)
    ip_over_ib: bool = True
    qos: Mapping[str, float] = field(default_factory=dict)
    groups: Mapping[str, str] = field(default_factory=dict)
    """OpenSM's keywords for groups of ports, such as ALL, with their membership."""

    def __bool__(self) -> bool:
        return bool(self.members or self.groups)

    def membership_of(self, guid: int) -> str | None:
        member = self.members.get(guid)
        return member.membership if member else self.groups.get("ALL_CAS") or self.groups.get("ALL")

    def holds(self, guids: Collection[int]) -> set[int]:
        return {guid for guid in guids if self.membership_of(guid)}

    def without(self, guids: Collection[int]) -> Partition:
        return replace(self, members={guid: member for guid, member in self.members.items() if guid not in guids})

    def describe(self) -> Object:
        members = [{"guid": format_guid(guid), **member._asdict()} for guid, member in sorted(self.members.items())]
        groups = {"groups": dict(self.groups)} if self.groups else {}
        return {"pkey": hex(self.pkey), "ip_over_ib": self.ip_over_ib, **self.qos, "members": members, **groups}


Partitions = Mapping[int, Partition]


class Port(NamedTuple):
    host: str
    device: str


class Manager(Protocol):
    def partitions(self) -> Partitions:
        """Return every partition except the default one."""

    def ports(self) -> Mapping[int, Port]:
        """Return the host ports that the manager sees."""

    def default_membership(self, guids: Collection[int] | None = None) -> str:
        """Return the default-partition membership of these ports, or of ordinary ones: limited, full or unknown."""

    def apply(self, changed: Partitions) -> None:
        """Write these partitions and read them back. In check mode, write nothing."""


def full_by_exception(manager: Manager, guids: Collection[int]) -> list[int]:
    """Return the given ports that are full members of a default partition that is otherwise limited."""
    full = [guid for guid in guids if manager.default_membership([guid]) == "full"]
    return full if full and manager.default_membership() == "limited" else []


def guids_of_hosts(names: Collection[str], ports: Mapping[int, Port]) -> set[int]:
    by_host: dict[str, dict[int, Port]] = {}
    for guid, port in ports.items():
        by_host.setdefault(port.host.lower(), {})[guid] = port
    guids: set[int] = set()
    for name in names:
        found = by_host.get(name.lower())
        if not found:
            raise Failure(
                f"no host on the fabric is called {name}.",
                f"{suggestion(name, by_host)} If it is down or restarting, wait for it or give its GUIDs.",
            )
        # One host cannot have the same device twice, and every host without a name calls itself localhost.
        if max(Counter(port.device for port in found.values()).values()) > 1 or name.lower().startswith("localhost"):
            raise Failure(f"more than one host on the fabric may be called {name}", "give its GUIDs instead.")
        guids.update(found)
    return guids
