"""Internal: put one host's part of the plan's document into words, for the terminal and plan.md alike."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..._core.data import Object
from ..._core.effects import DELETES
from ..._core.errors import counted, listed, printable
from ..._state.gpu_quota import in_node_pool
from ..._systems.kai.capacity import DEFAULT_POOL
from ..audit.drift import offboarding
from .model import Verdict

Entry = list[str]
"""The lines about one thing. The first can stand alone, and the others add to it."""

THE_HOST = "(host)"
_WIDTH = 120
_INDENT = "    "
_LONGEST_VALUE = 100
_MOST_VARIABLES = 10
_MOST_OBJECTS = 8
_MOST_SHARED = 20
# An entry's first line and its variables say what these changes do.
_SAID_OTHERWISE = ("claim", "record")


class Section(NamedTuple):
    title: str
    entries: list[Entry]


def host_line(host: Object) -> str:
    return f"Host: {host['server']}, cluster ID {host['cluster_id']}" if host["server"] else "Host: not reached"


def sections(host: Object) -> list[Section]:
    """Return the sections that have something to say, with what disrupts or destroys first."""
    changing = [each for each in host["tenants"] if each["verdict"] in (Verdict.CREATE.value, Verdict.UPDATE.value)]
    refused = [[f"! {each['name']}: {each['refusal']}"] for each in host["tenants"] if each["refusal"]]
    undeclared = [[f"? {name} stays as it is. To remove it, run {offboarding(name)}"] for name in host["undeclared"]]
    every = [
        Section("Disrupts or destroys", [[_effect(each)] for each in host["effects"]]),
        Section("Refused", refused),
        Section("Tenants that change", list(map(_tenant, changing))),
        Section(
            "Shared by all tenants",
            [[f"~ {line}"] for line in _objects(host["shared_changes"], _MOST_SHARED)],
        ),
        Section("No longer in the inventory", undeclared),
    ]
    return [section for section in every if section.entries]


def totals_line(totals: Object, effects: Sequence[Object]) -> str:
    words = {Verdict.CREATE: "to create", Verdict.UPDATE: "to change", Verdict.REFUSED: "refused"}
    counts = ", ".join(
        f"{totals[each.value]} {word}" for each, word in {**words, Verdict.UNCHANGED: "unchanged"}.items()
    )
    harm = [
        f"{title}: {listed(names)}."
        for title, is_deletion in (("Losing data", True), ("Disrupted", False))
        if (
            names := sorted(
                {each["tenant"] or THE_HOST for each in effects if (each["kind"] == DELETES) is is_deletion}
            )
        )
    ]
    return f"Plan: {counts}. {' '.join(harm) or 'Nothing is disrupted or destroyed.'}"


def capacity_lines(host: Object) -> list[str]:
    before, after = host["capacity"]["before"], host["capacity"]["after"]
    if not after:
        return []
    nodes = ", ".join(f"{after[f'{kind}_nodes']} {kind}" for kind in ("shared", "dedicated", "held"))
    pools, earlier = after.get("node_pools", {}), (before or {}).get("node_pools", {})
    return [
        f"Free afterwards{' in node pool default' if pools else ''}: {_free(before, after)}. GPU nodes: {nodes}.",
        *(f"Free afterwards in node pool {name}: {_free(earlier.get(name), each)}." for name, each in pools.items()),
    ]


def _free(before: Object | None, after: Object) -> str:
    free, pool = after["free_gpus"], f"{counted(after['shared_gpus'], 'shared GPU')}"
    share = f"{free:g} of {pool}" if free >= 0 else f"none of {pool}, which are overcommitted by {-free:g}"
    return share + (f" (now {before['free_gpus']:g})" if before and before["free_gpus"] != free else "")


def laid_out(entry: Entry) -> list[str]:
    """Indent and wrap an entry. Each of its lines stays one paragraph, whatever a user's text in it has."""
    return [
        line
        for index, text in enumerate(entry)
        for line in textwrap.wrap(
            printable(text),
            _WIDTH,
            initial_indent=_INDENT if index else "",
            subsequent_indent=_INDENT + ("  " if index else ""),
            break_long_words=False,
            break_on_hyphens=False,
        )
    ]


def _effect(effect: Object) -> str:
    pods, others = effect["pods"], [name for name in effect["caused_by"] if name != effect["tenant"]]
    words = " ".join(filter(None, [effect["kind"], counted(len(pods), "pod") if pods else "", effect["what"]]))
    cause = f", for tenant {listed(others)}" if others else ""
    return f"- {effect['tenant'] or THE_HOST}: {words}{cause}" + (f": {listed(pods, 3)}" if pods else "")


def _tenant(tenant: Object) -> Entry:
    before, after = tenant["claim"]["before"], tenant["claim"]["after"]
    is_new = tenant["verdict"] == Verdict.CREATE.value
    facts = [*(_holding(after) if is_new else _trading(before, after) if before else ())] if after else []
    facts += [f"after {listed(tenant['waits_for'])}"] if tenant["waits_for"] else []
    head = f"+ {tenant['name']} is new" if is_new else f"~ {tenant['name']} changes"
    variables = _given(tenant["variables"]) if is_new else _edited(tenant["variables"])
    changes = [each for each in tenant["changes"] if each["kind"] not in _SAID_OTHERWISE]
    if not (facts or variables or changes):
        changes = tenant["changes"]
    # Where no variable explains an update, its fields are all that tells what has drifted.
    objects = _objects(changes, _MOST_OBJECTS, names_new=not is_new, with_fields=not (variables or is_new))
    return [f"{head}: {'; '.join(facts)}" if facts else head, *variables, *objects]


def _guarantees(claim: Object) -> Object:
    return claim.get("node_pools") or {DEFAULT_POOL: claim["gpus"]}


def _holding(claim: Object) -> Iterator[str]:
    yield claim["isolation"] + (f", in department {claim['department']}" if claim["department"] else "")
    if claim["isolation"] != "private":
        yield from (
            f"{counted(gpus, 'GPU')} guaranteed{in_node_pool(pool)}" for pool, gpus in _guarantees(claim).items()
        )
    if claim["nodes"]:
        yield f"takes {listed(claim['nodes'], _MOST_OBJECTS)}"
    if claim["pkey"]:
        yield f"partition {claim['pkey']}"
    if claim["paused"]:
        yield "paused"


def _trading(before: Object, after: Object) -> Iterator[str]:
    if before["paused"] != after["paused"]:
        yield "is paused" if after["paused"] else "is resumed"
    old, new = _guarantees(before), _guarantees(after)
    for pool in {**new, **old}:
        if old.get(pool, 0) != new.get(pool, 0):
            yield f"{old.get(pool, 0):g} -> {counted(new.get(pool, 0), 'GPU')} guaranteed{in_node_pool(pool)}"
    for verb, side, other in (("gives back", before, after), ("takes", after, before)):
        if nodes := sorted(set(side["nodes"]) - set(other["nodes"])):
            yield f"{verb} {listed(nodes, _MOST_OBJECTS)}"
    if after["pkey"] and not before["pkey"]:
        yield f"gets partition {after['pkey']}"


def _given(variables: Sequence[Object]) -> list[str]:
    """Put a new tenant's variables on one line. Of a nested one, it names the first level alone."""
    by_name: dict[str, dict[str, None]] = {}
    for each in variables:
        path, value = each["path"], _value(each["after"])
        text = value if not path else f"{path[0]}: {value}" if len(path) == 1 else path[0]
        by_name.setdefault(each["name"], {})[text] = None
    nested = {each["name"] for each in variables if each["path"]}
    pairs = (
        f"{name}={{{listed([*own])}}}" if name in nested else f"{name}={listed([*own])}"
        for name, own in by_name.items()
    )
    return [" ".join(pairs)] if by_name else []


def _edited(variables: Sequence[Object]) -> list[str]:
    lines = [
        f"{'.'.join([each['name'], *each['path']])}: {_value(each['before'])} -> {_value(each['after'])}"
        for each in variables[:_MOST_VARIABLES]
    ]
    rest = dict.fromkeys(each["name"] for each in variables[_MOST_VARIABLES:])
    return [*lines, f"and {len(variables) - len(lines)} more, in {', '.join(rest)}"] if rest else lines


def _value(value: Any) -> str:
    if isinstance(value, list):
        text = f"[{', '.join(map(_value, value))}]"
    elif isinstance(value, dict):
        text = f"{{{', '.join(f'{key}: {_value(item)}' for key, item in value.items() if item is not None)}}}"
    elif isinstance(value, (bool, float)):
        text = str(value).lower().removesuffix(".0")
    else:
        text = "(unset)" if value is None else str(value) or '""'
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 3]}..."


def _objects(changes: Sequence[Object], most: int, *, names_new: bool = True, with_fields: bool = True) -> list[str]:
    """Return a line for each verb. It names a few objects, and counts more by their kind, so that none is left out."""
    lines = []
    created = {(each["kind"], each["name"]) for each in changes if each["verb"] == "create"}
    for verb in ("create", "update", "delete"):
        own = {
            each["title"]: each
            for each in changes
            # The effects have said which pods go.
            if each["verb"] == verb and each["kind"] != "drain"
            if verb != "update" or (each["kind"], each["name"]) not in created
        }
        if len(own) > most or (verb == "create" and not names_new):
            kinds = Counter(each["kind"] for each in own.values())
            words = [kind if count == 1 else f"{kind} x{count}" for kind, count in kinds.items()]
        else:
            words = [
                f"{title} ({listed(each['fields'], 2)})" if with_fields and each["fields"] else title
                for title, each in own.items()
            ]
        lines += [f"{verb.capitalize()}s {', '.join(words)}"] if words else []
    return lines
