"""Internal: which version a control plane gets. Only the variable moves one from version 2 to version 3."""

from __future__ import annotations

from ..._core.errors import Failure
from ..._core.variables import Variables
from ..._helm.release import find_release
from ..._kube.client import Kube
from ..._systems.runai.versions import LICENSED, OPEN_SOURCE, is_open_source
from .plane import BACKEND


def choose_version(kube: Kube | None, settings: Variables) -> str:
    """Return the version that is set, or else the default of the installed line. A new one is 2 only with a token."""
    release = kube and find_release(kube, BACKEND, BACKEND)
    installed, given = release.chart_version if release else "", str(settings["version"])
    if given and is_open_source(installed) and not is_open_source(given):
        raise Failure(
            f"{settings.prefix}version is {given}, but the control plane runs {installed}, which has migrated its data",
            f'set it to "{OPEN_SOURCE}", or remove the control plane first.',
        )
    is_licensed = not is_open_source(installed) if installed else bool(settings["registry_token"])
    return given or (LICENSED if is_licensed else OPEN_SOURCE)
