"""Labs that one test has to itself, and the settings that point an example inventory at a lab."""

import contextlib
import tempfile
from pathlib import Path

from lab import Lab
from tests.support.cluster import lab_chart


@contextlib.contextmanager
def own_lab():
    with tempfile.TemporaryDirectory(prefix="lab-") as home:
        lab = Lab(Path(home) / "lab")
        try:
            yield lab.up()
        finally:
            lab.down()


def mirrors(lab):
    """Every chart comes from the lab, whose operators act on a change at once."""
    parts = ("tenant", "gpu_operator", "kai_scheduler", "network_operator", "nodewright")
    waits = {"gpu_operator_settle_seconds": 0, "network_operator_settle_seconds": 0}
    return {f"{part}_chart": lab_chart(lab) for part in parts} | waits
