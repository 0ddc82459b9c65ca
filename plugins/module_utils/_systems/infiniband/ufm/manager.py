"""Internal: partitions through UFM. A read shows UFM's model, which the ports follow a moment later."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from ...._core.data import Object
from ...._core.errors import Failure
from ...._core.run import Deadline, Run
from ...._kube.wait import Wait
from ..base.guids import some_guids
from ..base.model import Member, Partition, Partitions, Port
from ..base.pkeys import DEFAULT_PARTITION, FULL_MEMBER_BIT
from .client import Client

_PKEYS = "/resources/pkeys"
_STOCK_QOS = {"mtu_limit": 2, "service_level": 0, "rate_limit": 2.5}
_GUIDS_IN_A_URL = 64


class Ufm:
    def __init__(self, client: Client, run: Run, seconds: int) -> None:
        self._client, self._run, self._seconds = client, run, seconds

    def partitions(self) -> Partitions:
        return {pkey: each for pkey, each in self._partitions.items() if each and pkey != DEFAULT_PARTITION}

    def ports(self) -> Mapping[int, Port]:
        return self._ports

    def default_membership(self, guids: Collection[int] | None = None) -> str:
        return str(self._listing.get(DEFAULT_PARTITION, {}).get("membership") or "unknown").lower()

    def settings(self) -> Object:
        """Return the running subnet manager's options, keys included."""
        return dict(self._client.get("/app/smconf", dict))

    def apply(self, changed: Partitions) -> None:
        if self._run.check_mode or not changed:
            return
        live = {pkey: self._partitions.get(pkey, Partition(pkey)) for pkey in changed}
        leaving = {pkey: live[pkey].members.keys() - changed[pkey].members.keys() for pkey in changed}
        joining = set().union(*(changed[pkey].members.keys() - live[pkey].members.keys() for pkey in changed))
        moving = joining & set().union(*leaving.values())
        for pkey, wanted in changed.items():
            emptied = leaving[pkey] == live[pkey].members.keys()
            # Removing the last member deletes the partition, so a swap is one PUT, unless a port changes partitions.
            is_swap = emptied and wanted and moving.isdisjoint({*leaving[pkey], *wanted.members})
            if leaving[pkey] and not is_swap:
                self._remove(pkey, leaving[pkey], whole=emptied)
                live[pkey] = Partition(pkey) if emptied else live[pkey].without(leaving[pkey])
        if joining and any(leaving.values()):
            self._await("UFM to remove the ports", live, lambda found, wanted: found.members == wanted.members)
        for pkey, wanted in changed.items():
            if wanted:
                self._fill(live[pkey], wanted)
        self._await("UFM to show the change", changed, _is_as_wanted)

    def _remove(self, pkey: int, guids: Collection[int], *, whole: bool) -> None:
        names = _names(guids)
        if whole:
            self._client.write("DELETE", f"{_PKEYS}/{pkey:#x}", tolerate=[404])
            return
        # This call is deprecated, but it alone takes any number of GUIDs.
        body = {"pkey": hex(pkey), "guids": names}
        many = len(names) > _GUIDS_IN_A_URL
        if not (many and self._client.write("POST", "/actions/remove_guids_from_pkey", body, tolerate=[404, 405, 410])):
            for start in range(0, len(names), _GUIDS_IN_A_URL):
                batch = ",".join(names[start : start + _GUIDS_IN_A_URL])
                self._client.write("DELETE", f"{_PKEYS}/{pkey:#x}/guids/{batch}")

    def _fill(self, live: Partition, wanted: Partition) -> None:
        common = {"pkey": hex(wanted.pkey), "ip_over_ib": wanted.ip_over_ib}
        present = live.members
        if live and (live.ip_over_ib != wanted.ip_over_ib or not live.members.items() <= wanted.members.items()):
            # One call has one index0, so members with the other value follow below.
            index0 = any(member.index0 for member in wanted.members.values())
            present = {guid: member for guid, member in sorted(wanted.members.items()) if member.index0 == index0}
            memberships = [member.membership for member in present.values()]
            body = {"guids": _names(present), "memberships": memberships, "index0": index0}
            self._client.write("PUT", f"{_PKEYS}/", {**common, **body})
        # POST ignores a membership for each GUID, and older releases cannot fill a partition that was made empty.
        joining = {guid: member for guid, member in wanted.members.items() if guid not in present}
        for kind in sorted(set(joining.values())):
            guids = _names([guid for guid, member in joining.items() if member == kind])
            self._client.write("POST", f"{_PKEYS}/", {**common, "guids": guids, **kind._asdict()})
        qos = {**_STOCK_QOS, **wanted.qos}
        if qos != {**_STOCK_QOS, **live.qos}:
            self._client.write("PUT", f"{_PKEYS}/qos_conf", {"pkey": hex(wanted.pkey), **qos})

    def _await(self, goal: str, partitions: Partitions, is_right: Callable[[Partition, Partition], bool]) -> None:
        def missing() -> str | None:
            for pkey, wanted in partitions.items():
                # A missing partition is 404 in some releases, and an empty object in others.
                reply = self._client.get(f"{_PKEYS}/{pkey:#x}?guids_data=true&qos_conf=true", dict, tolerate=[404])
                with self._parsing_reply():
                    found = _partition(pkey, reply)
                if not is_right(found, wanted):
                    differing = {guid for guid, __ in found.members.items() ^ wanted.members.items()}
                    what = f"port {some_guids(differing)}" if differing else "its IPoIB or QoS settings"
                    return f"partition {pkey:#x} differs in {what}"
            return None

        advice = "See UFM's log, check that nothing else writes partitions, and run again."
        Wait(self._run, goal, Deadline(self._seconds), lambda: advice).poll(missing)

    @cached_property
    def _listing(self) -> dict[int, Object]:
        # The list does not take both flags at once.
        members, qos = (self._client.get(f"{_PKEYS}?{flag}=true", dict) for flag in ("guids_data", "qos_conf"))
        with self._parsing_reply():
            return {
                int(pkey, 16) & ~FULL_MEMBER_BIT: {**reply, "qos_conf": qos.get(pkey, {}).get("qos_conf")}
                for pkey, reply in members.items()
            }

    @cached_property
    def _partitions(self) -> Partitions:
        with self._parsing_reply():
            return {pkey: _partition(pkey, reply) for pkey, reply in self._listing.items()}

    @cached_property
    def _ports(self) -> dict[int, Port]:
        physical = self._client.get("/resources/ports?sys_type=Computer", list)
        virtual = self._client.get("/resources/vports", list, tolerate=[400, 403, 404])
        with self._parsing_reply():
            # A virtual port and its host may belong to different tenants, so it gets no host name.
            return {int(port["virtual_port_guid"], 16): Port("", "") for port in virtual} | {
                int(port["guid"], 16): Port(port.get("system_name") or "", port.get("dname") or port["guid"])
                for port in physical
            }

    @contextlib.contextmanager
    def _parsing_reply(self) -> Iterator[None]:
        try:
            yield
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise Failure(
                f"a reply from {self._client.url} is not as UFM 6.19 and later give it ({error!r})",
                "check its version.",
            ) from None


def _partition(pkey: int, reply: Object) -> Partition:
    members = {
        int(each["guid"], 16): Member(each["membership"].lower(), bool(each["index0"]))
        for each in reply.get("guids") or []
    }
    qos = {key: value for key, value in (reply.get("qos_conf") or {}).items() if key in _STOCK_QOS}
    return Partition(pkey, members, bool(reply.get("ip_over_ib", True)), qos)


def _is_as_wanted(found: Partition, wanted: Partition) -> bool:
    return replace(wanted, qos={**found.qos, **wanted.qos}) == found if wanted else not found


def _names(guids: Collection[int]) -> list[str]:
    return [f"{guid:016x}" for guid in sorted(guids)]
