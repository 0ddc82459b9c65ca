"""Internal: the report's files on the machine that runs the playbook."""

from __future__ import annotations

import os
from pathlib import Path

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.files import replacing
from .formats import as_csv, as_json, as_junit, as_prometheus, as_table
from .page import as_html

_FILES = {
    "html": ("audit.html", as_html),
    "json": ("audit.json", as_json),
    "junit": ("junit.xml", as_junit),
    "csv": ("gpus.csv", as_csv),
    "prometheus": ("audit.prom", as_prometheus),
    "table": ("audit.txt", as_table),
}
_FIX = "set audit_output_dir to a folder that you can write to."


def check_writable(folder: Path) -> None:
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise Failure(f"cannot write in {folder}", _FIX)


def write_reports(folder: Path, report: Object) -> dict[str, str]:
    """Write every report and return their paths. Each write is atomic, since a collector may read at any moment."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, render in _FILES.values():
            with replacing(folder / name, 0o666) as file:
                file.write(render(report).encode())
    except OSError as error:
        raise Failure(f"cannot write in {folder}: {error.strerror}", _FIX) from None
    return {kind: str(folder / name) for kind, (name, _render) in _FILES.items()}
