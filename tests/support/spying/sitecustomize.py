"""On PYTHONPATH, this notes the arguments of every program that Python starts. Polling /proc would miss short ones."""

import os
import sys

LOG = os.environ["SPY_LOG"]


def note(event, arguments):
    if event in ("subprocess.Popen", "os.exec", "os.posix_spawn", "os.system"):
        with open(LOG, "a", encoding="utf-8") as log:  # noqa: PTH123
            log.write(f"{arguments[:2]!r}\n")


sys.addaudithook(note)
