"""Internal: lift containerd's limit on locked memory. Containers inherit it, and then need no IPC_LOCK for RDMA."""

from __future__ import annotations

import re
from pathlib import Path

from ..._core.data import Object
from ..._core.effects import RESTARTS, Effect
from ..._core.errors import Failure, listed
from ..._core.run import Run, Subject
from . import files, system

UNIT = "containerd.service"
_DROP_IN = "[Service]\nLimitMEMLOCK=infinity\n"
_UNLIMITED = "unlimited"
_DEPENDENTS = ("RequiredBy", "BoundBy", "ConsistsOf")
_RESTART = Effect(RESTARTS, "containerd. Its containers run on, and open kubectl exec sessions end")


def ensure_memlock(run: Run) -> None:
    """Write the drop-in, and restart a containerd that runs without it, unless that would stop something else."""
    is_new = files.read(files.MEMLOCK_DROP_IN) != _DROP_IN
    is_limited = _limit_in_force() not in (None, _UNLIMITED)
    # First, so that the next run finishes the work of one that stopped after writing the drop-in.
    if is_new and is_limited and not run.check_mode:
        files.write(files.MEMLOCK_PENDING, "")
    system.ensure_file(run, files.MEMLOCK_DROP_IN, _DROP_IN)
    is_due = is_limited and (is_new or files.MEMLOCK_PENDING.exists())
    if (is_new or is_due) and not run.check_mode:
        system.systemctl("daemon-reload")
    if not is_limited:
        return
    if is_due and (obstacle := _obstacle(is_loaded=not run.check_mode or not is_new)):
        run.warn(f"containerd keeps its memlock limit, so RDMA in pods will fail here: {obstacle}.")
    elif is_due and not _restart(run):
        return
    elif (limit := _limit_in_force()) != _UNLIMITED:
        run.warn(f"containerd can lock only {limit} bytes, so RDMA in pods will fail here. See systemctl cat {UNIT}.")


def _restart(run: Run) -> bool:
    """Restart containerd, and say whether that was done."""
    before, after = {"memlock": _limit_in_force()}, {"memlock": _UNLIMITED}
    if not run.change(Subject("service", UNIT, f"{UNIT}, by a restart"), before, after, effects=[_RESTART]):
        return False
    try:
        system.systemctl("restart", UNIT)
    except Failure as failure:
        raise Failure(f"{failure}\n{system.journal(UNIT)}") from None
    files.MEMLOCK_PENDING.unlink()
    return True


def _obstacle(*, is_loaded: bool) -> str | None:
    """Say why containerd must not be restarted, and what to do. `is_loaded` means that systemd has read our drop-in."""
    state = system.unit_state(UNIT, "KillMode", "LimitMEMLOCK", *_DEPENDENTS)
    if is_loaded and state["LimitMEMLOCK"] != "infinity":
        return f"a later drop-in sets LimitMEMLOCK. Remove that line, which systemctl cat {UNIT} shows, and run again"
    if state["KillMode"] not in ("process", "none"):
        return f"with KillMode={state['KillMode']} a restart would stop its containers. Drain and reboot the machine"
    if others := _running_dependents(state):
        return f"a restart would stop {listed(others)} too. Drain and reboot the machine"
    return None


def _running_dependents(state: Object) -> list[str]:
    # The kubelet's containers outlive it.
    units = {unit for key in _DEPENDENTS for unit in state.get(key, "").split()} - {"kubelet.service"}
    return sorted(unit for unit in units if system.unit_state(unit)["ActiveState"] == "active")


def _limit_in_force() -> str | None:
    """Return the limit of the running containerd as the kernel spells it, or None if it does not run."""
    process = system.unit_state(UNIT, "MainPID").get("MainPID", "0")
    found = re.search(r"^Max locked memory +(\w+)", files.read(Path("/proc", process, "limits")), re.MULTILINE)
    return found[1] if found else None
