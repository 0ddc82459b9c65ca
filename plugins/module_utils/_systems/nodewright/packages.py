"""Internal: NodeWright's map of packages, checked as its webhook would before anything is written."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from graphlib import CycleError, TopologicalSorter
from typing import Any

from ..._core.data import Object
from ..._core.errors import Failure, suggestion
from ..._core.input import Reader, list_of, mapping, names, record, switch, text, verbatim
from ..._core.quantity import as_quantity, duration_seconds

MOST_PACKAGES = 100
MOST_BYTES = 900 * 1024
INTERRUPTS = ("noop", "service", "restartAllServices", "reboot")
"""The interrupt types, weakest first. Each includes the effects of those before it."""

_NUMBER = r"(0|[1-9][0-9]*)"
_WORD = rf"({_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_VERSION = rf"v?{_NUMBER}(\.{_NUMBER}(\.{_NUMBER}(-{_WORD}(\.{_WORD})*)?)?)?"
_RESOURCES = ("cpuRequest", "cpuLimit", "memoryRequest", "memoryLimit")


def read_packages(given: Object) -> Object:
    if not given:
        raise Failure("packages is empty", "name at least one package, or a preset.")
    if len(given) > MOST_PACKAGES or len(json.dumps(given, default=str)) > MOST_BYTES:
        raise Failure(
            f"packages has over {MOST_PACKAGES} entries or {MOST_BYTES // 1024} KiB",
            "split it, or put large files in the package's image.",
        )
    packages = {_name(name): _package(f"packages.{name}", package) for name, package in given.items()}
    for name, package in packages.items():
        if "dependsOn" in package:
            package["dependsOn"] = _resolved(f"packages.{name}.dependsOn", package["dependsOn"], packages)
    try:
        TopologicalSorter({name: package.get("dependsOn", {}) for name, package in packages.items()}).prepare()
    except CycleError as error:
        raise Failure(f"dependsOn makes a cycle ({' > '.join(error.args[1])})", "remove one of its links.") from None
    return packages


def interrupts_of(package: Object, edited_files: Collection[str] = ()) -> list[Object]:
    """Return a package's interrupts. After files were edited, NodeWright uses theirs and ignores the package's own."""
    if not edited_files:
        return [package["interrupt"]] if package.get("interrupt") else []
    by_pattern = (package.get("configInterrupts") or {}).items()
    return [each for pattern, each in by_pattern if any(fnmatchcase(file, pattern) for file in edited_files)]


def precedence(version: str) -> tuple[Any, ...]:
    """Return a key that sorts versions as semantic versioning does."""
    release, __, prerelease = version.lstrip("v").partition("+")[0].partition("-")
    numbers = [*map(int, re.findall(r"[0-9]+", release)), 0, 0][:3]
    return numbers, not prerelease, [(0, int(word)) if word.isdigit() else (1, word) for word in prerelease.split(".")]


def _name(name: object) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][-a-z0-9]{0,41}[a-z]", name):
        raise Failure(
            f"package name {str(name)[:80]!r} is not valid",
            "use 2 to 43 lower-case letters, digits and hyphens, with a letter first and last, as in cve-31431-fix.",
        )
    return name


def _package(what: str, given: object) -> Object:
    package = record(_READERS, required=("image", "version"))(what, given)
    for pattern in package.get("configInterrupts", {}):
        files = package.get("configMap", {})
        if pattern not in files and not ("*" in pattern and any(fnmatchcase(file, pattern) for file in files)):
            raise Failure(
                f"{what}.configInterrupts names {pattern}, which is not in configMap.", suggestion(pattern, files)
            )
    return package


def _version(what: str, value: object) -> str:
    if isinstance(value, (int, float)):
        raise Failure(f"{what} was read as the number {value}, and 1.10 would be 1.1", 'put it in quotes, as "1.10.0".')
    version = text(what, value)
    if len(version) > 64 or not re.fullmatch(_VERSION, version):
        raise Failure(f"{what} is {version[:80]!r}", 'write a semantic version that is the image\'s tag, as "1.2.3".')
    return version


def _image(what: str, value: object) -> str:
    image = text(what, value)
    if "@" in image or ":" in image.rpartition("/")[2]:
        raise Failure(f"{what} has a tag or a digest", "remove it, and give version and containerSHA instead.")
    return _reference(what, image)


def _agent_image(what: str, value: object) -> str:
    image = _reference(what, text(what, value))
    if ":" not in image.rpartition("/")[2]:
        raise Failure(f"{what} has no tag", f"add one, as in {image}:v7.0.0.")
    return image


def _reference(what: str, image: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][-A-Za-z0-9_.:/@]*", image) or "//" in image:
        raise Failure(f"{what} is not an image", "write it as registry.example.com/path/name.")
    return image


def _digest(what: str, value: object) -> str:
    if not re.fullmatch(r"sha256:[0-9a-f]{64}", digest := text(what, value)):
        raise Failure(f"{what} is not a digest", "write sha256: and 64 lower-case hexadecimal digits.")
    return digest


def _interrupt(what: str, value: object) -> Object:
    interrupt = record({"type": text, "services": names(lambda _, name: name)}, required=["type"])(what, value)
    kind = interrupt["type"]
    if kind not in INTERRUPTS:
        nearest = suggestion(kind, INTERRUPTS, otherwise="")
        raise Failure(f"{what}.type is {kind!r}", f"write one of {', '.join(INTERRUPTS)}. {nearest}")
    if (kind == "service") != bool(interrupt.get("services")):
        raise Failure(f"{what}: type service and a list of services go together", "give both or neither.")
    return {key: item for key, item in interrupt.items() if item}


def _config_interrupts(what: str, value: object) -> Object:
    return {str(pattern): _interrupt(f"{what}.{pattern}", each) for pattern, each in mapping(what, value).items()}


def _files(what: str, value: object) -> Object:
    files = mapping(what, value)
    for name in files:
        if not isinstance(name, str) or not re.fullmatch(r"(?!\.$|\.\.)[-._a-zA-Z0-9]{1,253}", name):
            raise Failure(f"{what} has the file name {str(name)[:80]!r}", "use only letters, digits and - _ . in it.")
    return {name: verbatim(f"{what}.{name}", content) for name, content in files.items()}


def _dependencies(what: str, value: object) -> Object:
    if isinstance(value, list):
        return dict.fromkeys(text(what, name) for name in value)
    return {name: _version(f"{what}.{name}", version) for name, version in mapping(what, value).items()}


def _resolved(what: str, dependencies: Object, packages: Object) -> Object:
    for name, version in dependencies.items():
        if name not in packages:
            raise Failure(f"{what} names {name}, which is not in packages.", suggestion(str(name), packages))
        if version not in (None, packages[name]["version"]):
            raise Failure(f"{what} wants {name} {version}, but it is {packages[name]['version']}", "make them equal.")
    return {name: packages[name]["version"] for name in dependencies}


def _variable(what: str, value: object) -> Object:
    variable = record({"name": text, "value": verbatim, "valueFrom": mapping}, required=["name"])(what, value)
    if variable.get("value") and "valueFrom" in variable:
        raise Failure(f"{what} has both value and valueFrom", "keep one.")
    return {key: item for key, item in variable.items() if item}


def _amount(what: str, value: object) -> str:
    if (as_quantity(value) or 0) <= 0:
        raise Failure(f"{what} is {value!r}", "write a quantity above zero, as 500m or 2Gi.")
    return str(value).strip()


def _resources(what: str, value: object) -> Object:
    resources = record(dict.fromkeys(_RESOURCES, _amount), required=_RESOURCES)(what, value)
    for request, limit in (_RESOURCES[:2], _RESOURCES[2:]):
        if (as_quantity(resources[limit]) or 0) < (as_quantity(resources[request]) or 0):
            raise Failure(f"{what}.{limit} is below {request}", "raise it.")
    return resources


def duration(what: str, value: object) -> str:
    duration_seconds(what, value)
    return str(value).strip()


def _uninstall(what: str, value: object) -> Object:
    uninstall = record({"enabled": switch, "apply": switch})(what, value)
    if uninstall.get("apply") and not uninstall.get("enabled"):
        raise Failure(f"{what}.apply needs enabled", "set enabled: true as well.")
    return uninstall


_READERS: dict[str, Reader] = {
    "image": _image,
    "version": _version,
    "containerSHA": _digest,
    "agentImageOverride": _agent_image,
    "interrupt": _interrupt,
    "configMap": _files,
    "configInterrupts": _config_interrupts,
    "dependsOn": _dependencies,
    "env": list_of(_variable),
    "resources": _resources,
    "gracefulShutdown": duration,
    "stageTimeout": duration,
    "uninstall": _uninstall,
}
