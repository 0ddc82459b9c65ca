import os
import subprocess

import pytest

from lab import debian


def promtool(*arguments, stdin=None):
    """Run Prometheus's own tool, and return what it printed. Without apt the test is skipped, but not in CI."""
    try:
        program = debian.promtool()
    except debian.Unavailable as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))
    done = subprocess.run([program, *map(str, arguments)], input=stdin, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
