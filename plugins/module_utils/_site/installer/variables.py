"""Internal: the variables of a role that installs a chart, read as people type them."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ..._core import input as read
from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.input import matching, optional
from ..._core.names import check_dns_name, checked_labels
from ..._core.run import Deadline
from ..._core.variables import Variables, read_variables
from ..._helm.chart import CHART_OPTIONS

_TOLERATION = {
    "key": {"type": "str"},
    "operator": {"type": "str", "choices": ["Exists", "Equal"]},
    "value": {"type": "raw"},
    "effect": {"type": "str", "choices": ["NoSchedule", "PreferNoSchedule", "NoExecute"]},
    "tolerationSeconds": {"type": "int"},
}


@dataclass(frozen=True)
class RoleVariables(Variables):
    """A chart role's variables, with what all such roles have: a release name, a state and a timeout."""

    @property
    def release(self) -> str:
        """Return the name of its Helm release, which is also that of its namespace and its Stack."""
        return self.prefix.removesuffix("_").replace("_", "-")

    @property
    def is_present(self) -> bool:
        return bool(self["state"] == "present")

    def deadline(self) -> Deadline:
        return Deadline(self["timeout"])

    def check_confirmed(self, loss: str = "") -> None:
        if not self.is_present and self["confirm_delete"] != self.release:
            raise Failure("removal needs a confirmation", f"set {self.prefix}confirm_delete={self.release}. {loss}")


def read_role_variables(
    role: str, readers: Mapping[str, read.Reader], variables: Mapping[str, Any], *, without: Collection[str] = ()
) -> RoleVariables:
    wanted = {name: reader for name, reader in {**_COMMON, **readers}.items() if name not in without}
    return RoleVariables(f"{role}_", read_variables(f"{role}_", wanted, variables).values)


def tolerating(*keys: str) -> list[Object]:
    return [{"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in dict.fromkeys(keys)]


def _version(what: str, value: object) -> str:
    return str(matching(r"v?\d+\.\d+\.\d+([-+][-+.\w]+)?", "1.2.3, an exact version")(what, value).removeprefix("v"))


def _registry(what: str, value: object) -> str:
    return str(matching(r"[\w.-]+(:\d+)?(/[\w.-]+)*/?", "registry.example.com/mirror")(what, value).rstrip("/"))


def _toleration(what: str, value: object) -> Object:
    given = {key: item for key, item in read.options(_TOLERATION)(what, value).items() if item not in (None, "")}
    if "value" in given:
        if given.get("operator") == "Exists":
            raise Failure(f"{what} has a value and operator Exists", "keep one.")
        given.update(checked_labels(what, {"value": given["value"]}))
    if "key" not in given and given.get("operator") != "Exists":
        raise Failure(f"{what} has no key", "add one, or write operator: Exists for every taint.")
    return given


_COMMON: dict[str, read.Reader] = {
    # The role passes these two as connection options.
    "kubeconfig": lambda what, value: None,
    "context": lambda what, value: None,
    "state": read.one_of("present", "absent"),
    "confirm_delete": optional(read.text),
    "adopt": read.switch,
    "timeout": read.seconds,
    "chart": optional(read.options(CHART_OPTIONS), {}),
    "version": _version,
    "values": optional(read.mapping, {}),
    "image_registry": optional(_registry),
    "image_pull_secrets": optional(read.names(check_dns_name), []),
    "tolerations": optional(read.list_of(_toleration), []),
}
