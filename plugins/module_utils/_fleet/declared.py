"""Internal: what the inventory says of all tenants, for the runs that concern more than one."""

from __future__ import annotations

import difflib
from collections.abc import Collection
from typing import Any

from .._core.data import Object, dig
from .._core.errors import Failure, about
from .._core.input import is_blank
from .._core.node_ranges import node_list
from .._core.run import Run
from .._core.variables import Table, read_given, read_variables
from .._kube.client import Kube
from .._kube.identity import check_pin
from .._tenant.input.reach import ALL, changing
from .._tenant.input.request import TenantRequest
from .._tenant.input.variables import PIN, PREFIX, SETTINGS
from .._tenant.reading import read_request

DECLARED_OPTIONS: Object = {"inventory": {"type": "dict", "required": True}}
_HOST = (f"{PREFIX}host_kubeconfig", f"{PREFIX}host_context")
_STORED_BY_A_MOVE = (f"{PREFIX}nodes", f"{PREFIX}node_count", f"{PREFIX}gpus", f"{PREFIX}gpu_limit")


class Declared:
    """The inventory's tenants and their group's variables, as the lookup declared_tenants returns them."""

    def __init__(self, params: Object, run: Run) -> None:
        self._params, self._run = params, run
        self._others: Object = dig(params, "inventory.others", {})
        self.tenants: dict[str, Object] = {}
        """The inventory's tenants on this host cluster."""
        for name, entry in dig(params, "inventory.tenants", {}).items():
            # A tenant that the run leaves out may have only its name here.
            if entry is None or all(_value(entry, key) == _value(self._others, key) for key in _HOST):
                self.tenants[name] = entry or {}
            else:
                run.warn(f"Tenant {name} is left out, since it has a host cluster of its own; name that with -e.")
        self.chosen = str(_value(self._others, f"{PREFIX}name") or "").strip()
        """The value of tenant_name."""
        # The group's other variables may need those of a host, as in tenant_department: "{{ team }}".
        host = {"variables": {key: _value(self._others, key) for key in _HOST}}
        _check_evaluated(self._others, *_HOST)
        self.connection = self._read("site", {**self._others, **host, "errors": {}}, "survey").connection(params)

    @property
    def is_pinned(self) -> bool:
        return not is_blank(_value(self._others, PIN))

    def check_host(self, kube: Kube) -> None:
        """Refuse a cluster other than the one that the group, or any of its tenants, is pinned to."""
        for entry in (self._others, *self.tenants.values()):
            _check_evaluated(entry, PIN)
            check_pin(kube, _value(entry, PIN))

    def request(self, name: str) -> TenantRequest:
        """Return a tenant's request. A tenant that is not in the inventory gets the group's variables."""
        origin = "inventory" if name in self.tenants else "survey"
        return self._read(name, self.tenants.get(name, self._others), origin)

    def setting(self, tenant: str, name: str) -> Any:
        """Return one setting of a tenant, or of the group for a tenant that the inventory does not have."""
        entry = self.tenants.get(tenant, self._others)
        _check_evaluated(entry, PREFIX + name)
        return read_given(PREFIX, {name: SETTINGS[name]}, dig(entry, "variables", {})).get(name, SETTINGS[name][1])

    @property
    def has_fabric(self) -> bool:
        return not is_blank(dig(self._params, "fabric.backend"))

    def check_reach(self, names: Collection[str | None]) -> None:
        """Refuse an extra variable whose value a move would store for both of its tenants."""
        tenants = sorted(filter(None, set(names)))
        if len(tenants) < 2:
            return
        first, second = (self._stored_by_a_move(name) for name in tenants)
        if both := [wording for extra, wording in first.items() if extra in second]:
            raise Failure(
                f"given as an extra variable, {', '.join(both)} would change both {' and '.join(tenants)}",
                f"set it for each in the inventory, or add -e {ALL}=true if that is meant.",
            )

    def _stored_by_a_move(self, name: str) -> dict[str, str]:
        entry = self.tenants.get(name, self._others)
        answers = {key: extras for key, extras in dig(entry, "answered", {}).items() if key in _STORED_BY_A_MOVE}
        return changing(dig(entry, "variables", {}), answers)

    def listing(self, node: str) -> list[str]:
        """Return the tenants that have this node in tenant_nodes."""
        read, key = node_list(), f"{PREFIX}nodes"
        for name, entry in self.tenants.items():
            with about(f"tenant {name}"):
                _check_evaluated(entry, key)
        lists = {name: _value(entry, key) for name, entry in sorted(self.tenants.items())}
        return [name for name, nodes in lists.items() if nodes and node in read(f"{key} of {name}", nodes)]

    def has_count(self, tenant: str) -> bool:
        """Say whether the inventory gives a tenant its nodes by number."""
        return not is_blank(_value(self.tenants.get(tenant, {}), f"{PREFIX}node_count"))

    def _read(self, name: str, entry: Object, origin: str) -> TenantRequest:
        _check_evaluated(entry)
        own = {"name": name, "origin": origin, "state": "present", "answered": None, "machines": None}
        given = {key: entry.get(key) for key in ("variables", "search_path")}
        return read_request({"fabric": None, **self._params, **own, **given}, self._run)


def playbook_variables(prefix: str, table: Table, params: Object, *, is_shared: bool = False) -> Object:
    """Read a playbook's own variables, and return them without their prefix.

    Where other roles use the prefix too (`is_shared`), an unknown name is refused only if it looks like a typo.
    """

    def own(section: str) -> Object:
        return {
            name: value
            for name, value in dig(params, f"inventory.settings.{section}", {}).items()
            if name.startswith(prefix)
            and (not is_shared or difflib.get_close_matches(name.removeprefix(prefix), table, cutoff=0.75))
        }

    _check_evaluated({"errors": own("errors")})
    return read_variables(prefix, table, own("variables")).values


def _value(entry: Object, variable: str) -> object:
    return dig(entry, f"variables.{variable}") or None


def _check_evaluated(entry: Object, *variables: str) -> None:
    """Refuse an entry in which one of these variables could not be evaluated. Without names, check all of them."""
    errors = dig(entry, "errors", {})
    if errors.keys() & (variables or errors.keys()):
        raise Failure(" ".join(errors.values()))
