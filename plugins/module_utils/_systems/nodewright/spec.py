"""Internal: a resource's spec without what the API server and the operator add to it."""

from __future__ import annotations

from ..._core.data import Object, dig
from ..._core.quantity import as_quantity, duration_seconds
from ..._core.run import masked
from ..._core.secrecy import looks_secret

_DEFAULTS = {
    "priority": 200,
    "sequencing": "node",
    "serial": False,
    "runtimeRequired": False,
    "autoTaintNewNodes": False,
    "runtimeRequiredCordonAfter": False,
}
_DRAIN_DEFAULTS = {"disableEviction": False, "deleteEmptyDirData": True, "force": True, "ignoreDaemonSets": True}
_DURATIONS = ("gracefulShutdown", "stageTimeout", "timeout", "gracePeriod")


def essential(spec: Object) -> Object:
    """Return a spec without its default values, which also lets older CRDs accept it."""
    packages = {}
    for name, package in dig(spec, "packages", {}).items():
        uninstall = {key: True for key, value in dig(package, "uninstall", {}).items() if value}
        packages[name] = _without({**package, "uninstall": uninstall}, {"name": name})
    drain = _without(dig(spec, "drainConfig", {}), _DRAIN_DEFAULTS)
    return _without({**spec, "packages": packages, "drainConfig": drain}, _DEFAULTS)


def comparable(spec: Object) -> Object:
    """Normalise a spec for comparison, since older operators rewrite 4000m as 4 and 1h as 1h0m0s."""
    spec = essential(spec)
    packages = {
        name: {
            **_in_seconds(package),
            "resources": {k: as_quantity(v) for k, v in dig(package, "resources", {}).items()},
        }
        for name, package in dig(spec, "packages", {}).items()
    }
    return {**spec, "packages": packages, "drainConfig": _in_seconds(dig(spec, "drainConfig", {}))}


def printable(before: Object | None, after: Object | None) -> tuple[Object | None, Object | None]:
    """Return the two sides of a diff. It hides environment values, and files that look as if they hold a key."""
    old, new = (side and essential(side) for side in (before, after))
    for name in {**dig(old, "packages", {}), **dig(new, "packages", {})}:
        packages = [dig(side, "packages", {}).get(name, {}) for side in (old, new)]
        values = [{v["name"]: v.get("valueFrom") or v.get("value", "") for v in p.get("env", [])} for p in packages]
        for package, hidden in zip(packages, masked(*values)):
            if hidden:
                package["env"] = hidden
        files = [dig(package, "configMap", {}) for package in packages]
        private = {file for side in files for file, text in side.items() if looks_secret(text)}
        for package, own, hidden in zip(packages, files, masked(*files)):
            if own:
                package["configMap"] = {file: hidden[file] if file in private else text for file, text in own.items()}
    return old, new


def _without(fields: Object, defaults: Object) -> Object:
    return {key: value for key, value in fields.items() if value not in (None, "", {}, [], defaults.get(key))}


def _in_seconds(fields: Object) -> Object:
    return {key: duration_seconds(key, value) if key in _DURATIONS else value for key, value in fields.items()}
