"""Internal: turn the fleet's plan into lines for the terminal, and into plan.md and plan.json."""

from __future__ import annotations

import difflib
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ..._core.data import Object
from ..._core.errors import Failure, printable
from ..._core.files import write_file
from ..._core.run import Run
from .document import document
from .markdown import as_markdown
from .model import FleetPlan
from .wording import capacity_lines, host_line, laid_out, sections, totals_line


def publish(plans: Sequence[FleetPlan], run: Run, *, folder: Path | None, diff: bool) -> list[str]:
    """Return the plan's lines, with each change's detail if `diff` is set. Write its files if there is a folder."""
    planned = run.redact(document(plans))
    if folder:
        _write(folder, planned)
    details = {(plan.server, plan.cluster_id): list(_details(plan, run)) if diff else [] for plan in plans}
    paragraphs = [
        paragraph
        for host in planned["hosts"]
        for paragraph in _paragraphs(host, details[host["server"], host["cluster_id"]])
    ]
    lines = [line for paragraph in paragraphs for line in ("", *paragraph)][1:]
    return [*lines, f"Written to {folder}: plan.md and plan.json"] if folder else lines


def _paragraphs(host: Object, details: Sequence[list[str]]) -> Iterator[list[str]]:
    yield [host_line(host)]
    for title, entries in sections(host):
        yield [f"{title}:", *(line for entry in entries for line in laid_out(entry))]
    yield from details
    yield [totals_line(host["totals"], host["effects"]), *capacity_lines(host)]


def _details(plan: FleetPlan, run: Run) -> Iterator[list[str]]:
    owners = [("what tenants share", plan.shared_changes), *((f"tenant {t.name}", t.changes) for t in plan.tenants)]
    for owner, changes in owners:
        lines = [f"Detail of {owner}:"]
        for change, sides in zip(changes, replace(run, changes=list(changes)).diff()):
            hunks = difflib.unified_diff(sides["before"].splitlines(), sides["after"].splitlines(), lineterm="")
            lines.append(f"  {change.verb} {run.redact(str(change.subject))}")
            # The first three lines name the two sides and the first hunk's place.
            lines += ["    ..." if line.startswith("@@") else f"    {line}" for line in islice(hunks, 3, None)]
        if changes:
            yield list(map(printable, lines))


def _write(folder: Path, planned: Object) -> None:
    files = {"plan.json": json.dumps(planned, indent=2, default=str) + "\n", "plan.md": as_markdown(planned)}
    try:
        for name, text in files.items():
            write_file(folder / name, text.encode(), 0o644)
    except OSError as error:
        raise Failure(
            f"the plan cannot be written to {folder} ({error.strerror})", "give tenant_plan_dir another folder."
        ) from None
