"""Internal: the plan as Markdown that fits a pull request's comment.

All text that is not ours stands in code blocks, where no link, image, tag or mention has any effect.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..._core.data import Object
from .wording import Entry, Section, capacity_lines, host_line, laid_out, sections, totals_line

MOST_BYTES = 60_000
"""GitHub takes 65,536 characters in a comment. The rest is for what a workflow adds."""

_LONGEST_LINE = 2000
# The most that a section's title, its fences and its note on what was left out can take.
_FRAME_BYTES = 200


def as_markdown(document: Object) -> str:
    hosts = document["hosts"]
    effects = [effect for host in hosts for effect in host["effects"]]
    overview = [[line] for host in hosts for line in (host_line(host), *capacity_lines(host))]
    parts = [Section("## Plan for the tenants", [[totals_line(document["totals"], effects)], *overview])]
    for number, host in enumerate(hosts, 1):
        warnings = [[f"{each['name']}: {warning}"] for each in host["tenants"] for warning in each["warnings"]]
        own = [*sections(host), *([Section("Warnings", warnings)] if warnings else [])]
        parts += [Section(f"### {title}{f' (host {number})' if hosts[1:] else ''}", entries) for title, entries in own]
    return "\n".join(_block(part, room) for part, room in zip(parts, _rooms(parts)))


def _rooms(parts: Sequence[Section]) -> list[int]:
    """Share the bytes out evenly, and pass on what a short section leaves, so that a long one crowds none out."""
    sizes = [sum(map(_size, map(_lines, part.entries))) for part in parts]
    rooms, left = [0] * len(parts), MOST_BYTES - _FRAME_BYTES * len(parts)
    for done, index in enumerate(sorted(range(len(parts)), key=sizes.__getitem__)):
        rooms[index] = min(sizes[index], left // (len(parts) - done))
        left -= rooms[index]
    return rooms


def _block(part: Section, room: int) -> str:
    entries = list(map(_lines, part.entries))
    is_cut = sum(map(_size, entries)) > room
    kept: list[list[str]] = []
    for lines in [_lines(entry[:1]) for entry in part.entries] if is_cut else entries:
        if (room := room - _size(lines)) < 0:
            break
        kept.append(lines)
    text = "".join(f"{line}\n" for lines in kept for line in lines)
    left_out = f"{len(entries) - len(kept)} more" if entries[len(kept) :] else "the details"
    note = f"\nThis is shortened. `plan.json` has {left_out}.\n" if is_cut else ""
    return f"{part.title}\n\n```diff\n{text}```\n{note}"


def _lines(entry: Entry) -> list[str]:
    clipped = [text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]}..." for text in entry]
    # Three backticks end the block only with less than four spaces before them.
    return [re.sub(r"^ {0,3}`", "    `", line) for line in laid_out(clipped)]


def _size(lines: Sequence[str]) -> int:
    return sum(len(line.encode()) + 1 for line in lines)
