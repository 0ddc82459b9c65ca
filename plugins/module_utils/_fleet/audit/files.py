"""Internal: the report's files on the machine that runs the playbook."""

from __future__ import annotations

from pathlib import Path

from ..._core.data import Object
from ..reports import write_texts
from .formats import as_csv, as_json, as_junit, as_node_pool_csv, as_prometheus, as_table
from .page import as_html

_FILES = {
    "html": ("audit.html", as_html),
    "json": ("audit.json", as_json),
    "junit": ("junit.xml", as_junit),
    "csv": ("gpus.csv", as_csv),
    "node_pools": ("node-pools.csv", as_node_pool_csv),
    "prometheus": ("audit.prom", as_prometheus),
    "table": ("audit.txt", as_table),
}
OUTPUT_DIR = "audit_output_dir"


def write_reports(folder: Path, report: Object) -> dict[str, str]:
    """Write every report and return their paths."""
    write_texts(folder, ((name, render(report)) for name, render in _FILES.values()), OUTPUT_DIR)
    return {kind: str(folder / name) for kind, (name, _render) in _FILES.items()}
