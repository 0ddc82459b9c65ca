import os

import pytest

from lab.machines import Machines, unavailable


@pytest.fixture
def machines(lab, name):
    """Not booted yet. Without root the test is skipped, but CI must not pass that way."""
    if reason := unavailable():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    machines = Machines(lab, f"machines-{name}")
    yield machines
    machines.down()
