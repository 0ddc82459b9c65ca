"""Internal: join a server to a cluster with that cluster's own script, and reset it."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..._core.errors import Failure
from ..._core.run import Deadline, Run, Subject
from . import files, system, web
from .memlock import ensure_memlock

_OWN_FLAGS = ("--node-name", "--reset-only", "--skip-join")


@dataclass(frozen=True)
class Invitation:
    url: str
    ca: str
    token: str = field(repr=False)


def read_flags(given: Sequence[str]) -> list[str]:
    """Split and check the join flags. An item may hold a flag with its value, as on a command line."""
    try:
        flags = [word for item in given for word in (shlex.split(item) if item.lstrip().startswith("-") else [item])]
    except ValueError:
        raise Failure("a join flag has a quote that is not closed", "correct it.") from None
    for flag in flags:
        if flag.partition("=")[0] in _OWN_FLAGS:
            raise Failure(f"with {flag} the machine would not join under its inventory name", "remove that join flag.")
    return list(filter(str.strip, flags))


def ensure_joined(
    run: Run, name: str, cluster: str, invitation: Invitation, flags: Sequence[str], deadline: Deadline
) -> None:
    system.ensure_sysctls(run)
    ensure_memlock(run)
    # The script resets a node before it joins it, so it must never run on a joined one.
    if files.KUBELET_CONFIG.exists():
        system.ensure_running(run, "kubelet.service")
    elif run.change(Subject("membership", name, f"membership of {name}"), None, {"cluster": cluster}):
        was_interrupted = bool(files.read_record())
        _fetch_script(run, invitation, deadline)
        files.write_record(role="worker", cluster=cluster)
        own = ["--node-name", name, *(["--force-join"] if was_interrupted else [])]
        system.run_script("the join script", files.JOIN_SCRIPT, [*own, *flags], deadline)
        if not files.KUBELET_CONFIG.exists():
            raise Failure(f"the join script left no {files.KUBELET_CONFIG}.\n{system.journal('kubelet.service')}")
        # Again, since the script installs containerd and resets what was there.
        ensure_memlock(run)


def register_again(run: Run) -> None:
    """Restart the kubelet, which creates its Node only when it starts. Its containers outlive the restart."""
    if run.change(Subject("service", "kubelet.service"), {"registered": False}, {"registered": True}):
        system.systemctl("restart", "kubelet.service")


def ensure_reset(run: Run, name: str, cluster: str, invitation: Invitation, deadline: Deadline) -> None:
    if not files.KUBELET_CONFIG.exists() and not files.read_record():
        return
    if run.change(
        Subject("membership", name, f"membership of {name}"),
        {"cluster": files.read_record().get("cluster", "")},
        None,
        destroys=True,
    ):
        # The script is kept from the join, so that a reset works when the cluster is gone.
        if not files.JOIN_SCRIPT.exists():
            _fetch_script(run, invitation, deadline)
        # Record the name first: a reset that stops halfway has deleted the files that identify the machine.
        files.write_record(role="worker", cluster=cluster, leaving_as=name)
        system.run_script("the join script's reset", files.JOIN_SCRIPT, ["--reset-only"], deadline)
        if files.KUBELET_CONFIG.exists():
            raise Failure(f"the reset left {files.KUBELET_CONFIG} behind", "reinstall the machine.")
        for path in (system.SYSCTL_FILE, files.MEMLOCK_DROP_IN):
            path.unlink(missing_ok=True)
        files.forget()


def _fetch_script(run: Run, invitation: Invitation, deadline: Deadline) -> None:
    if not invitation.token or not invitation.url.startswith("https://"):
        raise Failure("the join script is needed", "give a token and the cluster's https:// join_url.")
    draft = files.JOIN_SCRIPT.with_suffix(".part")
    web.download(run, f"{invitation.url}/node/join?token={invitation.token}", draft, invitation.ca, deadline)
    draft.replace(files.JOIN_SCRIPT)
