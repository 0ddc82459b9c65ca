"""Internal: whether the management keys are in force. Without them, root on any host can join every partition."""

from __future__ import annotations

from collections.abc import Iterator

from ..._core.data import Object
from ..._core.errors import Failure
from .base.conf_file import number
from .base.model import Manager
from .configuration import Configuration
from .controls import ALL_ONES, KEYS, PROFILES, SECURED, SM
from .ufm.manager import Ufm

_SECRETS = ("m_key", "sm_key", "sa_key")
NEEDED = (*_SECRETS, "m_key_protection", "m_key_per_port")
"""The controls that keep a host in its partition even if its root user is hostile."""


def check_keys(params: Object, manager: Manager) -> None:
    gaps = _ufm_gaps(manager.settings()) if isinstance(manager, Ufm) else _opensm_gaps(Configuration(params))
    if found := list(gaps):
        raise Failure(
            "an untrusted tenant with private machines or tenant_rdma can send management packets, and could join any "
            f"partition, since {', '.join(found)}",
            f"run site.yml with ib_fabric_profile: {PROFILES[SECURED]} and let it restart the manager, or set "
            "tenant_trusted: true for a tenant that you trust.",
        )


def _ufm_gaps(running: Object) -> Iterator[str]:
    for name in _SECRETS:
        value = number(str(running.get(name)))
        if value in (None, 0, KEYS[name].stock):
            yield f"UFM does not report its {name}" if value is None else f"UFM runs with the stock {name}"
    # With one key for all ports, a host that learns its own has everybody's.
    if running.get("m_key_per_port") is not True:
        yield "UFM runs without m_key_per_port"


def _opensm_gaps(config: Configuration) -> Iterator[str]:
    for name in _SECRETS:
        if config.key(KEYS[name]) in (None, ALL_ONES):
            yield f"OpenSM has no secret {name}"
    # Below this level, a port tells its M_Key to whoever asks.
    if (number(config.files[SM].get("m_key_protection_level")) or 0) < 2:
        yield "m_key_protection_level is below 2"
    if config.restart_required:
        yield "OpenSM has not restarted since its settings changed"
