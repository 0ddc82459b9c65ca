"""Internal: charts that one playbook run has downloaded, so that forty tenants do not fetch one index forty times."""

from __future__ import annotations

import fcntl
import hashlib
import shutil
from collections.abc import Callable
from dataclasses import astuple
from pathlib import Path

from .chart import Chart, ChartFiles


def download_once(folder: Path, chart: Chart, download: Callable[[Chart], ChartFiles]) -> ChartFiles:
    # The credentials count too, so that wrong ones fail whichever tenant comes first.
    archive = folder / f"chart-{hashlib.sha256(repr(astuple(chart)).encode()).hexdigest()}.tgz"
    with archive.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not archive.exists():
            Path(shutil.move(download(chart).path, archive.with_suffix(".part"))).rename(archive)
    return ChartFiles(archive)
