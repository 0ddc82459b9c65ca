"""Internal: the usage files on the machine that runs the playbook."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..._core.data import Object
from ..reports import csv_text, unwritable, write_texts
from .page import as_page, as_statement
from .report import Report
from .tables import FOCUS_COLUMNS, GAP_COLUMNS, USAGE_COLUMNS, focus_rows, gap_rows, usage_rows

OUTPUT_DIR = "usage_output_dir"

_WRITTEN = ".usage-files.json"
_OURS = re.compile(r"(usage|gaps|focus|statements/[-a-z0-9.]+)\.(csv|html)")


def remove_earlier_files(folder: Path) -> None:
    """Remove what the folder's last run wrote. If this one fails or is killed, that would pass for its result."""
    earlier: list[str] = []
    with contextlib.suppress(OSError, TypeError, ValueError):
        earlier = list(filter(_OURS.fullmatch, json.loads((folder / _WRITTEN).read_text())))
    try:
        for name in earlier:
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise unwritable(folder, OUTPUT_DIR, error) from None


def write_files(report: Report) -> dict[str, str]:
    """Write the files, and return their paths. The list comes first, so that it has every file of a killed run."""
    folder, texts = report.settings.output_dir, dict(_texts(report))
    write_texts(folder, [(_WRITTEN, json.dumps(list(texts))), *texts.items()], OUTPUT_DIR)
    return {name: str(folder / name) for name in dict.fromkeys(Path(name).parts[0] for name in texts)}


def _texts(report: Report) -> Iterator[tuple[str, str]]:
    yield "usage.html", as_page(report)
    yield "gaps.csv", _csv(GAP_COLUMNS, gap_rows(report))
    # What is unfit to bill by gets no file that a billing system or a customer could be sent.
    if not report.passed:
        return
    yield "usage.csv", _usage_csv(usage_rows(report, report.accounts))
    if report.is_priced:
        yield "focus.csv", _csv(FOCUS_COLUMNS, focus_rows(report))
    for account in report.accounts:
        yield f"statements/{account.key}.html", as_statement(report, account)
        yield f"statements/{account.key}.csv", _usage_csv(usage_rows(report, [account]))


def _usage_csv(rows: list[Object]) -> str:
    return _csv(list(rows[0]) if rows else USAGE_COLUMNS, rows)


def _csv(columns: Sequence[str], rows: Iterable[Object]) -> str:
    return csv_text([columns, *([row[column] for column in columns] for row in rows)])
