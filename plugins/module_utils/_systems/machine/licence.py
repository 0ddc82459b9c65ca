"""Internal: the link to an outside vCluster Platform, from which a standalone cluster gets its licence."""

from __future__ import annotations

import re

from ..._core.data import Object
from ..._core.errors import Failure

PLATFORM_OPTION: Object = {
    "type": "dict",
    "options": {
        "host": {"type": "str"},
        "access_key": {"type": "str", "no_log": True},
        "project": {"type": "str", "default": "default"},
    },
}


def read_platform(given: Object | None) -> Object:
    """Return the Platform settings, or {} if none. They go into systemd's files, so each must be one plain word."""
    platform = {key: (value or "").strip() for key, value in (given or {}).items()}
    if not platform.get("host") and not platform.get("access_key"):
        return {}
    for key, value in platform.items():
        if not re.fullmatch(r"[-\w.:/+=\[\]]+", value, re.ASCII):
            raise Failure(f"vcluster_standalone_platform.{key} is missing or has spaces or quotes in it", "correct it.")
    return platform
