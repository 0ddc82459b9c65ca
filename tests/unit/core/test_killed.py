"""What a killed process leaves behind."""

import json
import signal
import subprocess
import sys

import pytest

from tests.support.running import ROOT, eventually

UTILS = "ansible_collections.gpufleet.tenancy.plugins.module_utils"
KILLED_BEFORE_THE_RENAME = f"""
import os, pathlib, sys
from {UTILS}._systems.infiniband.base import files as fabric
from {UTILS}._systems.machine import files as machine
from {UTILS}._core.run import Run
from {UTILS}._kube.kubeconfig_file import ensure_file
pathlib.Path.replace = lambda *paths: os.killpg(0, 9)
path = pathlib.Path(sys.argv[1])
"""


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT / "collections", start_new_session=True, **options)


@pytest.mark.parametrize(
    "write",
    ["ensure_file(Run(), path, {'clusters': [{}]})", "machine.write(path, 'key')", "fabric.write(path, 'key')"],
)
def test_no_draft_of_a_secret_file_stays(tmp_path, write):
    assert python("-c", KILLED_BEFORE_THE_RENAME + write, tmp_path / "secret").returncode == -signal.SIGKILL
    eventually(lambda: not list(tmp_path.iterdir()), seconds=10)


def test_the_keeper_ends_with_a_playbook_that_nobody_reaps(tmp_path):
    marker, borrowed = tmp_path / "marker", tmp_path / "bank.yaml"
    marker.touch()
    borrowed.touch()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as playbook:
        duty = {"playbook": playbook.pid, "marker": str(marker), "borrowed": str(borrowed)}
        duty |= {"connection": {}, "lock": None, "timeout": 1}
        keeper = python(
            "-m", f"{UTILS}._tenant.hardware.lease_holder", input=json.dumps(duty), stdout=subprocess.PIPE, text=True
        )
        assert (keeper.stdout, borrowed.exists()) == ("held", True)
        playbook.kill()
        eventually(lambda: not borrowed.exists(), seconds=10)
