"""Internal: the accept_* variables, read as people and surveys give them."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..._core.data import Object, dig
from ..._core.files import expand_home
from ..._core.input import matching, names, one_of, seconds, switch, text
from ..._core.names import check_dns_name
from ..._core.node_ranges import node_list
from ..._systems.network_plugin.objects import mirrored
from ..declared import playbook_variables
from .thresholds import Thresholds, read_thresholds

PREFIX = "accept_"
DCGM_IMAGE = "nvcr.io/nvidia/cloud-native/dcgm:4.6.0-1-ubuntu24.04"
NCCL_IMAGE = "ghcr.io/coreweave/nccl-tests:12.9.1-devel-ubuntu22.04-nccl2.30.4-1-2eedd7c"

_IMAGE = r"(?a)\w[\w./:@-]*"
SETTINGS: Object = {
    "node_names": (node_list(), []),
    "thresholds": (read_thresholds, []),
    "required": (switch, None),
    "dcgm_level": (one_of("1", "2", "3", "4"), None),
    "dcgm_privileged": (switch, False),
    "dcgm_image": (matching(_IMAGE, DCGM_IMAGE), DCGM_IMAGE),
    "nccl_image": (matching(_IMAGE, NCCL_IMAGE), NCCL_IMAGE),
    "image_pull_secrets": (names(check_dns_name), []),
    "timeout": (seconds, 3600),
    "output_dir": (text, "acceptance-reports"),
}


@dataclass(frozen=True)
class AcceptSettings:
    node_names: Sequence[str]
    thresholds: Sequence[Thresholds]
    required: bool | None
    """Whether every new node must pass. None leaves that as the cluster has it."""
    dcgm_level: int | None
    dcgm_privileged: bool
    dcgm_image: str
    nccl_image: str
    image_pull_secrets: Sequence[str]
    timeout: int
    output_dir: Path


def read_accept_settings(params: Object, registry: str = "") -> AcceptSettings:
    # Other roles have variables such as accept_eula, so an unknown name is refused only if it looks like a typo.
    given = {
        name: value
        for name, value in dig(params, "inventory.settings.variables", {}).items()
        if difflib.get_close_matches(name.removeprefix(PREFIX), SETTINGS, cutoff=0.6)
    }
    own = {**dig(params, "inventory.settings", {}), "variables": given}
    values = playbook_variables(PREFIX, SETTINGS, {"inventory": {"settings": own}})
    started_in = Path(next(iter(dig(params, "inventory.others.search_path", [])), Path.cwd()))
    derived = {
        "node_names": sorted(values["node_names"]),
        "dcgm_level": values["dcgm_level"] and int(values["dcgm_level"]),
        "dcgm_image": mirrored(values["dcgm_image"], registry, "nvcr.io"),
        "nccl_image": mirrored(values["nccl_image"], registry, "ghcr.io"),
        "output_dir": started_in / expand_home(values["output_dir"]),
    }
    return AcceptSettings(**{**values, **derived})
