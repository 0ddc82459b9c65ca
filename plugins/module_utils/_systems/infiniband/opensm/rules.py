"""Internal: partitions.conf. After one error OpenSM makes every port a full member, so nothing is guessed here."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ...._core.errors import Failure
from ..base.conf_file import number
from ..base.guids import format_guid
from ..base.model import Member, Partition, Partitions
from ..base.pkeys import DEFAULT_PARTITION, FULL_MEMBER_BIT

# What OpenSM does without a file.
STOCK = "Default=0x7fff, ipoib : ALL=full ;\n"
RATE_CODES = {2.5: 2, 10: 3, 30: 4, 5: 5, 20: 6, 40: 7, 60: 8, 80: 9, 120: 10}
RATE_CODES |= {14: 11, 56: 12, 112: 13, 168: 14, 25: 15, 100: 16, 200: 17, 300: 18}

_QOS: dict[str, tuple[str, dict[float, int]]] = {
    "mtu_limit": ("mtu", {2: 4, 4: 5}),
    "rate_limit": ("rate", RATE_CODES),
    "service_level": ("sl", {level: level for level in range(16)}),
}
_LIMITED = "Default=0x7fff : ALL=limited, SELF=full ;"
_GROUPS = ("NONE", "ALL", "ALL_CAS", "ALL_SWITCHES", "ALL_ROUTERS", "SELF")
_ALL_HOSTS = ("ALL", "ALL_CAS")
_LONGEST_LINE = 4093


class Entry(NamedTuple):
    who: int | str
    """A GUID or a group."""
    membership: str
    start: int
    end: int


@dataclass
class Rule:
    name: str
    pkey: int
    flags: dict[str, str]
    start: int
    end: int = 0
    entries: list[Entry] = field(default_factory=list)
    multicast_groups: list[str] = field(default_factory=list)


class Rules:
    """A parsed partitions.conf. What OpenSM would reject is refused, but Windows line ends and a BOM are repaired."""

    def __init__(self, text: str, where: str) -> None:
        self.text = text.removeprefix("\ufeff").replace("\r\n", "\n")
        self._where = where
        self._rules: list[Rule] = []
        self._parse()
        self._explicit: dict[int | str, list[tuple[Rule, Entry]]] = {}
        for rule in self._rules:
            for entry in rule.entries:
                self._explicit.setdefault(entry.who, []).append((rule, entry))

    def partitions(self) -> Partitions:
        found: dict[int, Partition] = {}
        for rule in self._rules:
            so_far = found.get(rule.pkey, Partition(rule.pkey, ip_over_ib=False))
            members = {
                entry.who: Member(entry.membership, "indx0" in rule.flags)
                for entry in rule.entries
                if isinstance(entry.who, int)
            }
            groups = {entry.who: entry.membership for entry in rule.entries if isinstance(entry.who, str)}
            found[rule.pkey] = replace(
                so_far,
                members={**so_far.members, **members},
                groups={**so_far.groups, **groups},
                ip_over_ib=so_far.ip_over_ib or "ipoib" in rule.flags,
                qos={**so_far.qos, **_qos(rule)},
            )
        return {pkey: partition for pkey, partition in found.items() if partition and pkey != DEFAULT_PARTITION}

    def table(self, guid: int, *, is_manager: bool = False) -> dict[int, Member]:
        """Return the partitions that OpenSM will give a host's port. The later entry wins."""
        names: list[int | str] = [guid, *_ALL_HOSTS, *(["SELF"] if is_manager else [])]
        matches = sorted((each for name in names for each in self._explicit.get(name, [])), key=lambda m: m[1].start)
        table = {DEFAULT_PARTITION: Member("full" if is_manager else "limited", False)}
        return table | {rule.pkey: Member(entry.membership, "indx0" in rule.flags) for rule, entry in matches}

    def with_partitions(self, changed: Partitions) -> Rules:
        """Rewrite the rules of these PKeys, and no other byte."""
        edits, added = [], ""
        for pkey, partition in changed.items():
            old = [rule for rule in self._rules if rule.pkey == pkey]
            new = _render(partition, old)
            edits += [(rule.start, rule.end, "" if index else new) for index, rule in enumerate(old)]
            added += f"{new}\n" if new and not old else ""
        return self._edited(edits, added)

    def with_default(self, membership: str) -> Rules:
        """Set ordinary ports' membership of the default partition. The manager's own port stays a full member."""
        if self.table(0)[DEFAULT_PARTITION].membership == membership:
            return self
        default = [entry for rule in self._rules if rule.pkey == DEFAULT_PARTITION for entry in rule.entries]
        everyone = [entry for entry in default if entry.who in _ALL_HOSTS]
        if not everyone:
            return self._edited([], f"Default=0x7fff : ALL={membership}, SELF=full ;\n")
        named_later = any(entry.who == "SELF" and entry.membership == "full" for entry in default[-1:])
        edits = [(entry.start, entry.end, f"{entry.who}={membership}") for entry in everyone]
        if not named_later:
            edits[-1] = (*edits[-1][:2], f"{edits[-1][2]}, SELF=full")
        return self._edited(edits, "")

    def _edited(self, edits: list[tuple[int, int, str]], added: str) -> Rules:
        text, last = self.text, self._rules[-1]
        if added and text[last.end - 1] != ";" and all(start != last.start for start, _separator, __ in edits):
            text = f"{text[: last.end]} ;{text[last.end :]}"
        for start, end, new in sorted(edits, reverse=True):
            whole_lines = not new and text[start - 1 : start] in ("", "\n") and text[end : end + 1] == "\n"
            text = text[:start] + new + text[end + whole_lines :]
        if added:
            text += ("\n" if text and not text.endswith("\n") else "") + added
        if not re.search(r"(?m)^[ \t]*[^#\s]", text):
            # A file without rules would open the fabric, so write out what a missing Default rule implies.
            text += f"\n{_LIMITED}\n"
        return Rules(text, f"the new {self._where}")

    def _parse(self) -> None:
        rule, offset = None, 0
        for line_number, line in enumerate(self.text.split("\n"), 1):
            try:
                if len(line.encode(errors="surrogateescape")) > _LONGEST_LINE:
                    raise ValueError("is longer than OpenSM reads; put one GUID on a line")
                for piece in re.finditer(r"([^; \t][^;]*?)?[ \t]*;|[^; \t]([^;]*[^; \t])?", line.partition("#")[0]):
                    rule = self._read_piece(rule, piece[0], offset + piece.start())
            except ValueError as error:
                raise Failure(
                    f"line {line_number} of {self._where} {error}.",
                    "When OpenSM loads such a file, it drops all partitions and every port reaches every other.",
                ) from None
            offset += len(line) + 1
        if not self._rules:
            raise Failure(f"{self._where} has no rule, so every port reaches every other", f"add: {_LIMITED}")

    def _read_piece(self, rule: Rule | None, piece: str, start: int) -> Rule | None:
        """Parse the part of a rule that is on one line, and return the rule unless it has ended."""
        body, end = piece.removesuffix(";"), start + len(piece)
        if not body.strip(" \t"):
            raise ValueError("has a ; on its own; put it after the rule's last member")
        if rule is None:
            header, colon, body = body.partition(":")
            if not colon:
                raise ValueError("starts a rule without a colon; write NAME=PKEY : MEMBERS ;")
            rule = _rule(header, start)
            self._rules.append(rule)
            start += len(header) + 1
        for token in re.finditer(r"[^, \t]([^,]*[^, \t])?", body):
            name, membership = _pair(token[0])
            if name == "mgid":
                rule.multicast_groups.append(body[token.start() :].strip())
                break
            who = next((group for group in _GROUPS if group.startswith(name)), None) or number(name)
            if not who or ":" in membership:
                raise ValueError(f"has {token[0][:40]!r} for a member; write a GUID with 0x, and end each rule with ;")
            given = membership if "=" in token[0] else rule.flags.get("defmember", "limited")
            full = "full".startswith(given) or "both".startswith(given)
            if who != "NONE":
                rule.entries.append(Entry(who, "full" if full else "limited", *(start + at for at in token.span())))
        rule.end = end
        return None if piece.endswith(";") else rule


def _pair(token: str) -> tuple[str, str]:
    name, __, value = token.partition("=")
    return name.strip(" \t"), value.strip(" \t")


def _rule(header: str, start: int) -> Rule:
    (name, typed), *flags = map(_pair, header.split(","))
    if not typed:
        name, typed = ("", name) if name[:1].isdigit() else (name, "0x7fff" if name == "Default" else "")
    pkey = (number(typed) or 0) & 0xFFFF & ~FULL_MEMBER_BIT
    if not pkey:
        raise ValueError("has a rule without a valid PKey; write one, as in NAME=0x10")
    return Rule(name, pkey, dict(flags), start)


def _qos(rule: Rule) -> dict[str, float]:
    return {
        option: value
        for option, (flag, codes) in _QOS.items()
        for value, code in codes.items()
        if number(rule.flags.get(flag)) == code
    }


def _render(partition: Partition, old: list[Rule]) -> str:
    name = next((rule.name for rule in old if rule.name), f"gpufleet_{partition.pkey:x}")
    flags = {
        key: value for rule in old for key, value in rule.flags.items() if key not in ("ipoib", "indx0", "defmember")
    }
    flags |= {flag: str(codes[partition.qos[key]]) for key, (flag, codes) in _QOS.items() if key in partition.qos}
    flags |= {"ipoib": ""} if partition.ip_over_ib else {}
    header = ", ".join([f"{name}={partition.pkey:#x}", *(f"{k}={v}" if v else k for k, v in flags.items() if k)])
    multicast = "".join(f"    {line}\n" for rule in old for line in rule.multicast_groups)
    entries: dict[bool, list[str]] = {False: [], True: []}
    for rule in old:
        entries["indx0" in rule.flags] += [f"{e.who}={e.membership}" for e in rule.entries if e.who in partition.groups]
    for guid, member in sorted(partition.members.items()):
        entries[member.index0].append(f"{format_guid(guid)}={member.membership}")
    rules = []
    for index0, members in entries.items():
        if members:
            rules.append(f"{header}{', indx0' if index0 else ''} :\n{multicast}    " + ",\n    ".join(members) + " ;")
            multicast = ""
    return "\n".join(rules)
