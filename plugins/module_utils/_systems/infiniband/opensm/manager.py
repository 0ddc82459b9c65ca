"""Internal: partitions on plain OpenSM. Its log says SUBNET UP whatever happened, so only the ports are believed."""

from __future__ import annotations

import os
import signal
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path

from ...._core.data import Object
from ...._core.errors import Failure, listed
from ...._core.run import Deadline, Run, Subject
from ...._kube.wait import Wait
from ..base import files
from ..base.conf_file import ConfFile, number
from ..base.guids import format_guid, some_guids
from ..base.model import Partitions, Port
from ..base.pkeys import DEFAULT_PARTITION, FULL_MEMBER_BIT
from . import process
from .diags import Diags, Seen
from .rules import STOCK, Rules


class OpenSM:
    """A fabric manager that edits OpenSM's partitions file. The caller must hold the lock on the folder."""

    def __init__(self, folder: Path, params: Object, run: Run) -> None:
        self._run, self._seconds, self._pid_file = run, params["timeout"], params.get("pid_file")
        self._settings = ConfFile(files.read(folder / "opensm.conf") or "")
        self._path = folder / (self._settings.get("partition_config_file") or "partitions.conf")
        self._text = files.read(self._path)
        self._diags = Diags(params.get("diags_dir"), number(self._settings.get("m_key")) or 0, self._seconds)
        self._tables: dict[int, list[int] | None] = {}

    @cached_property
    def rules(self) -> Rules:
        return Rules(STOCK if self._text is None else self._text, str(self._path))

    @property
    def is_running(self) -> bool:
        return bool(process.running(self._pid_file))

    def check_file_is_not_lost(self) -> None:
        if self._text is None and self.is_running and self.mismatches(self.rules):
            raise Failure(
                f"there is no {self._path}, yet the ports have partitions, which a reload would drop",
                f"check config_dir, or put the file back. {self._path.name}.previous has it as before our last change.",
            )

    def partitions(self) -> Partitions:
        self.check_file_is_not_lost()
        return self.rules.partitions()

    def ports(self) -> Mapping[int, Port]:
        return {guid: seen.port for guid, seen in self._seen.items()}

    def default_membership(self, guids: Collection[int] | None = None) -> str:
        def is_full(guid: int) -> bool:
            return self.rules.table(guid, is_manager=guid == self._master)[DEFAULT_PARTITION].membership == "full"

        if guids is None:
            # Ports that the file names, such as a standby's, are full members on purpose.
            guids = [0, *(guid for guid in self._seen if not is_full(guid))]
        if self._text != self.rules.text or any(map(is_full, guids)):
            return "full"
        tables = self._read_tables(guids).values()
        return "full" if any(DEFAULT_PARTITION | FULL_MEMBER_BIT in (table or ()) for table in tables) else "limited"

    def apply(self, changed: Partitions) -> None:
        if any(each.qos.get("service_level") for each in changed.values()) and self._settings.get("qos") != "TRUE":
            self._run.warn("OpenSM ignores service_level unless it runs with qos TRUE.")
        before = self.partitions()
        touched = {
            guid
            for pkey, partition in changed.items()
            for guid, __ in partition.members.items() ^ (before[pkey].members if pkey in before else {}).items()
        }
        self._install(self.rules.with_partitions(changed), touched, announced=bool(changed))

    def set_default(self, membership: str) -> None:
        self.check_file_is_not_lost()
        rules = self.rules.with_default(membership)
        if rules is not self.rules:
            before = self.rules.table(0)[DEFAULT_PARTITION].membership
            self._run.change(
                Subject("partition", "default", "the default partition"),
                {"membership": before},
                {"membership": membership},
            )
        if self.is_running:
            self._install(rules, (), announced=rules is not self.rules)
        elif rules is not self.rules and not self._run.check_mode:
            # There are no tables to read until the manager starts.
            self._write(rules)

    def mismatches(self, rules: Rules, guids: Collection[int] | None = None) -> dict[int, str]:
        """Return the ports whose PKey tables differ from the rules, each with its table."""
        found = {}
        for guid, table in self._read_tables(self._seen if guids is None else guids).items():
            wanted = rules.table(guid, is_manager=guid == self._master)
            first = [pkey for pkey, member in wanted.items() if member.index0]
            # A port that is both kinds of member has two entries, and the full one sorts last.
            held = {slot & ~FULL_MEMBER_BIT: slot >= FULL_MEMBER_BIT for slot in sorted(table or ())}
            held.pop(0, None)
            right = held == {pkey: member.membership == "full" for pkey, member in wanted.items()}
            if table and not (right and (not first or table[0] & ~FULL_MEMBER_BIT in first)):
                found[guid] = " ".join(f"{slot:#06x}" for slot in table if slot)
        return found

    def silent_ports(self) -> set[int]:
        return {guid for guid, table in self._tables.items() if table is None}

    def _install(self, rules: Rules, touched: Collection[int], *, announced: bool) -> None:
        repaired = self._text not in (None, self.rules.text)
        if repaired:
            self._run.change(
                Subject("file", str(self._path), str(self._path)),
                {"saved as": "Windows text"},
                {"saved as": "Unix text"},
            )
        rewrite = announced or repaired
        if not rewrite:
            stale = self.mismatches(rules)
            if not stale:
                return
            self._run.change(
                Subject("PKey tables", "all", "the ports' PKey tables"),
                {format_guid(guid): stale[guid] for guid in stale},
                "as in the file",
            )
        if self._run.check_mode:
            return
        if rewrite:
            self._write(rules)
        try:
            self._reload(rules, touched)
        except Failure as failure:
            if not rewrite:
                raise
            # Restore the old file with its line ends repaired, or the reload would make every port a full member.
            files.write(self._path, None if self._text is None else self.rules.text)
            self._signal()
            raise Failure(f"{failure}\nThe earlier {self._path} is back in place.") from None
        self._text, self.rules = rules.text, rules

    def _write(self, rules: Rules) -> None:
        if self._text is not None:
            files.write(self._path.with_name(f"{self._path.name}.previous"), self._text)
        files.write(self._path, rules.text, new_mode=0o644)

    def _reload(self, rules: Rules, touched: Collection[int]) -> None:
        pending = set(self._seen)
        self._signal()

        def missing() -> str | None:
            # Ports that must change come first: until they have, a right table elsewhere may still be the old one.
            for guids in (pending & set(touched), pending):
                for guid in guids:
                    self._tables.pop(guid, None)
                wrong = self.mismatches(rules, guids)
                wrong |= dict.fromkeys(self.silent_ports() & set(touched), "no table that can be read")
                pending.difference_update(guids - wrong.keys())
                if wrong:
                    return listed([f"{format_guid(guid)} has {table}" for guid, table in wrong.items()], 3)
            return None

        advice = f"Check that OpenSM reads {self._path}, and that it is the master."
        Wait(self._run, "the ports to take their PKeys", Deadline(self._seconds), lambda: advice).poll(missing)
        if silent := self.silent_ports():
            self._run.warn(f"Port {some_guids(silent)} does not answer, so its PKey table was not checked.")

    def _signal(self) -> None:
        for pid in process.running(self._pid_file):
            try:
                os.kill(pid, signal.SIGHUP)
            except OSError as error:
                raise Failure(
                    f"cannot tell OpenSM (process {pid}) to reload: {error.strerror}.", "Use become."
                ) from None

    @cached_property
    def _master(self) -> int:
        if not self.is_running:
            raise Failure("OpenSM is not running on this host", "start it, or check pid_file and the task's host.")
        return self._diags.master()

    @cached_property
    def _seen(self) -> dict[int, Seen]:
        seen = self._diags.ports() if self._master else {}
        if not seen:
            raise Failure("ibnetdiscover finds no host's port", "check this host's InfiniBand link.")
        return seen

    def _read_tables(self, guids: Collection[int]) -> dict[int, list[int] | None]:
        present = [guid for guid in guids if guid in self._seen]
        self._tables |= self._diags.tables({guid: self._seen[guid].lid for guid in present if guid not in self._tables})
        return {guid: self._tables[guid] for guid in present}
