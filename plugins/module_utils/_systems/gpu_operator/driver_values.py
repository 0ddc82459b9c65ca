"""Internal: which Helm values reach the driver's pods. The rules follow the operator's `TransformDriver`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..._core.data import Object
from .driver import is_on

Path = tuple[str, ...]

_READ = (
    "driver",
    "daemonsets",
    "hostPaths.rootFS",
    "hostPaths.driverInstallDir",
    "operator.use_ocp_driver_toolkit",
    "nameOverride",
)
_SIDECARS = ("gds", "gdrcopy")
_NOT_READ = ("driver.upgradePolicy", "daemonsets.updateStrategy", "daemonsets.rollingUpdate")
REPLACING = ("driver.enabled", "driver.usePrecompiled", "driver.nvidiaDriverCRD.enabled", "driver.useNvidiaDriverCRD")
"""For a change of these the operator deletes the DaemonSet, whatever its upgrade policy says."""


def changed_values(old: Object, new: Object, live: Object) -> list[str]:
    """Name the values that differ for the driver's pods, unless the live ClusterPolicy spec has the new one already."""
    before, after, found = (_settings(each) for each in (old, new, live))
    differing = [path for path in {**before, **after} if before.get(path) != after.get(path)]
    return [".".join(path) for path in differing if path not in found or found[path] != after.get(path)]


def undone_edits(installed: Object, new: Object, live: Object, *, restores_missing: bool) -> list[str]:
    """Name the fields in which the live spec has left the release's, and which the new values do not follow."""
    before, after, found = (_settings(each) for each in (installed, new, live))
    edited = [path for path in before if before[path] != found.get(path) and (restores_missing or path in found)]
    return [".".join(path) for path in edited if path not in after or after[path] != found.get(path)]


def _settings(values: Object) -> dict[Path, object]:
    read = (*_READ, *(name for name in _SIDECARS if is_on(values, f"{name}.enabled")))
    return {path: value for path, value in _leaves(values, ()) if _within(path, read) and not _within(path, _NOT_READ)}


def _within(path: Path, sections: tuple[str, ...]) -> bool:
    return any(f"{'.'.join(path)}.".startswith(f"{section}.") for section in sections)


def _leaves(data: object, path: Path) -> Iterator[tuple[Path, object]]:
    """Yield each value that is set. The chart leaves empty ones out."""
    if isinstance(data, Mapping):
        for key, value in data.items():
            yield from _leaves(value, (*path, str(key)))
    elif data not in (None, "", []):
        yield path, data
