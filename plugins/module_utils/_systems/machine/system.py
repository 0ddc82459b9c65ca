"""Internal: systemd, kernel settings and the vendor's scripts."""

from __future__ import annotations

import os
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ..._core.errors import Failure
from ..._core.run import Deadline, Run, Subject
from . import files

SYSCTL_FILE = Path("/etc/sysctl.d/90-gpufleet.conf")
LEAST_SYSCTLS = {"fs.inotify.max_user_watches": 524288, "fs.inotify.max_user_instances": 8192}
# Red Hat's sudo leaves out /usr/local/bin, where the join script puts kubeadm and the kubelet.
ROOT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_SYSTEMCTL_SECONDS = 300
_TAIL_LINES = 20


def systemctl(*arguments: str) -> str:
    return _run(f"systemctl {' '.join(arguments)}", ["systemctl", *arguments], "", _SYSTEMCTL_SECONDS).strip()


def unit_state(unit: str, *more: str) -> dict[str, str]:
    properties = ",".join(["ActiveState", "UnitFileState", "NRestarts", *more])
    lines = systemctl("show", unit, f"--property={properties}").splitlines()
    return dict(line.split("=", 1) for line in lines if "=" in line)


def ensure_running(run: Run, unit: str) -> None:
    state = unit_state(unit)
    before = {"enabled": state["UnitFileState"] == "enabled", "running": state["ActiveState"].startswith("activ")}
    if not all(before.values()) and run.change(Subject("service", unit), before, dict.fromkeys(before, True)):
        systemctl("enable", "--now", "--no-block", unit)


def journal(unit: str) -> str:
    command = ["journalctl", "--unit", unit, "--lines", str(_TAIL_LINES), "--output", "cat", "--no-pager"]
    return f"The end of the log of {unit}:\n{_run('journalctl', command, '', 60).strip()}"


def run_script(what: str, script: Path, flags: Sequence[str], deadline: Deadline) -> None:
    """Run a shell script. Its flags go through standard input, since any user can read a process's arguments."""
    program = f'export PATH="{ROOT_PATH}:$PATH"\n'
    program += f"set -- {shlex.join(flags)}\n. {shlex.quote(str(script))} </dev/null\n"
    _run(what, ["sh", "-s"], program, deadline.remaining)


def _run(what: str, command: Sequence[str], stdin: str, seconds: float) -> str:
    # To a file, because a daemon that inherited a pipe would hold it open.
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True)
        try:
            process.communicate(stdin.encode(), timeout=seconds)
            fault = f"ended with status {process.returncode}" if process.returncode else ""
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            fault = f"did not finish in {seconds:.0f} s"
        output.seek(0)
        text = output.read().decode(errors="replace")
    if fault:
        tail = "\n".join(text.splitlines()[-_TAIL_LINES:])
        raise Failure(f"{what} {fault}.", f"Fix the cause and run again. Its last lines:\n{tail}")
    return text


def ensure_sysctls(run: Run) -> None:
    """Raise the inotify limits now and for later boots. A higher value is kept."""
    paths = {name: Path("/proc/sys", *name.split(".")) for name in LEAST_SYSCTLS}
    live = {name: int(path.read_text()) for name, path in paths.items()}
    wanted = {name: max(live[name], least) for name, least in LEAST_SYSCTLS.items()}
    if live != wanted and run.change(Subject("sysctl", "all", "kernel settings"), live, wanted):
        for name, path in paths.items():
            path.write_text(f"{wanted[name]}\n")
    ensure_file(run, SYSCTL_FILE, "".join(f"{name} = {value}\n" for name, value in wanted.items()))


def ensure_file(run: Run, path: Path, text: str) -> None:
    """Write a file of settings that everyone may read."""
    before = files.read(path)
    if before != text and run.change(Subject("file", str(path)), before.splitlines() or None, text.splitlines()):
        files.write(path, text, 0o644)
