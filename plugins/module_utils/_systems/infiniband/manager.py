"""Internal: the options that name a fabric's manager, and the connection to it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.run import Deadline, Run
from ..._kube.wait import Wait
from .base.files import config_dir, locked_folder
from .base.model import Manager
from .keys import check_keys
from .layout import Layout, ensure_layout
from .opensm.manager import OpenSM
from .ufm.client import Client
from .ufm.manager import Ufm

HOST_OPTIONS: Object = {
    "backend": {"type": "str", "choices": ["ufm", "opensm"], "default": "ufm"},
    "config_dir": {"type": "path"},
    "pid_file": {"type": "path"},
    "diags_dir": {"type": "path"},
    "timeout": {"type": "int", "default": 120},
}
MANAGER_OPTIONS: Object = {
    **HOST_OPTIONS,
    "ufm_url": {"type": "str"},
    "ufm_username": {"type": "str"},
    "ufm_password": {"type": "str", "no_log": True},
    "ufm_token": {"type": "str", "no_log": True},
    "ufm_client_cert": {"type": "path"},
    "ufm_client_key": {"type": "path", "no_log": False},
    "ufm_ca_cert": {"type": "path"},
    "ufm_validate_certs": {"type": "bool", "default": True},
}


@contextlib.contextmanager
def open_manager(params: Object, run: Run, before_write: Callable[[], None] = lambda: None) -> Iterator[Manager]:
    if params["backend"] == "ufm":
        with contextlib.closing(Client(params, run, before_write)) as client:
            yield Ufm(client, run, params["timeout"])
    else:
        with locked_folder(config_dir(params), run, params["timeout"]):
            yield OpenSM(config_dir(params), params, run)


def wait_for_manager(params: Object, run: Run) -> None:
    # UFM's client would retry each request for the whole timeout, and so outlast the wait.
    one_look = {**params, "timeout": 0} if params["backend"] == "ufm" else params

    def missing() -> str | None:
        try:
            with open_manager(one_look, run) as manager:
                return None if any(port.host for port in manager.ports().values()) else "it sees no host"
        except Failure as failure:
            return str(failure)

    Wait(run, "the manager", Deadline(params["timeout"])).poll(missing, longest_pause=5)


def apply_layout(
    params: Object, layout: Layout, run: Run, before_write: Callable[[], None] = lambda: None
) -> list[int]:
    """Apply a layout through the manager, and return the PKeys that the fabric has afterwards."""
    with open_manager(params, run, before_write) as manager:
        if layout.needs_keys:
            check_keys(params, manager)
        return sorted(ensure_layout(manager, run, layout))
