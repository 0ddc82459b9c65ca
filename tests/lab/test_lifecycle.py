import os
import signal
from pathlib import Path

import pytest

from lab import Lab, LabError
from tests.support.lab import Kubectl, eventually, run


def processes_in(folder):
    def works_there(process):
        try:
            return (process / "cwd").readlink().is_relative_to(folder)
        except OSError:
            return False

    return list(filter(works_there, Path("/proc").glob("[0-9]*")))


def test_a_lab_in_an_awkward_folder_recovers_from_a_kill_and_leaves_nothing(tmp_path):
    lab = Lab(tmp_path / ("it's long " * 15))
    try:
        lab.up()
        supervisor = (lab.dir / "lab.lock").read_text()
        assert (lab.up().dir / "lab.lock").read_text() == supervisor

        os.kill(int(supervisor), signal.SIGKILL)
        eventually(lambda: not lab.running and not processes_in(lab.dir))

        lab.up()
        assert "gpu-08" in run(
            "sh", "-c", '. "$1" && kubectl get nodes --cache-dir "$LAB_DIR/c"', "sh", lab.dir / "env"
        )
        assert Kubectl(lab, lab.kubeconfig)("auth", "whoami", "-o", "jsonpath={..username}") == "operator"
        assert lab.platform_requests() == []
    finally:
        lab.down()
    assert not lab.dir.exists()
    assert not processes_in(lab.dir)


@pytest.mark.parametrize("command", [Lab.up, Lab.down])
def test_a_folder_with_other_files_is_left_alone(tmp_path, command):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(LabError, match="not a lab's"):
        command(Lab(tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]
