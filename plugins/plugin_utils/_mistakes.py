"""Internal: find the mistakes on a tenant's host that a module cannot see, since it gets only our variables."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import jinja2
from ansible.parsing.dataloader import DataLoader
from ansible.utils.vars import load_extra_vars

from ..module_utils._tenant.near_misses import HostVariables, near_misses
from ..module_utils._tenant.reach import Play
from ..module_utils._tenant.variables import PREFIX
from ._yaml_source import is_same_place, lost_in_reading


def our_names(variables: Collection[Any]) -> list[str]:
    """YAML allows a name to be a number."""
    return [name for name in variables if isinstance(name, str) and name.startswith(PREFIX)]


class Mistakes:
    """Judges the variables of a run's hosts without evaluating any."""

    def __init__(self, loader: DataLoader, task_variables: Mapping[str, Any]) -> None:
        self._loader, self._groups = loader, task_variables["groups"]
        self._extra = load_extra_vars(loader)
        self._of_all_hosts = task_variables["hostvars"].raw_get("localhost")

    def of_host(self, written: Mapping[str, Any]) -> list[str]:
        """Return a sentence on each mistake among one host's variables."""
        shared = [name for name, value in self._of_all_hosts.items() if is_same_place(written.get(name), value)]
        host = HostVariables(written, self._extra, shared, _feeding(written))
        found = [*near_misses(host), *lost_in_reading(self._loader, written, written.get("group_names", ()))]
        if "vars" in self._groups.get("tenants", ()):
            found.append("The group tenants has a host named vars; move vars: out of hosts:, so that it is beside it.")
        return found

    def answers(self, written: Mapping[str, Any]) -> list[str]:
        """Name our variables that extra variables set, also as -e gpus=4 does where tenant_gpus is {{ gpus }}."""
        fed = [PREFIX + name for name in _feeding(written) if name in self._extra and PREFIX + name in written]
        return sorted({*our_names(self._extra), *fed})


def play_of(variables: Mapping[str, Any], tenant_name: object) -> Play:
    host = variables["inventory_hostname"]
    # AWX's slices are jobs of a workflow, and nothing else tells them apart.
    may_be_sliced = "awx_workflow_job_id" in variables and variables.get("ansible_limit") != host
    earlier = variables.get("__tenant_result", {}).get("tenant", {}).get("name")
    is_called_again = bool(tenant_name) and ("ansible_loop_var" in variables or earlier not in (None, tenant_name))
    return Play(
        host,
        variables.get("ansible_play_hosts_all", [host]),
        is_tenant_host="tenants" in variables["group_names"],
        has_unseen_tenants=may_be_sliced or is_called_again,
    )


def _feeding(written: Mapping[str, Any]) -> set[str]:
    """Return the names that our variables' templates mention, directly or through other variables."""
    found: set[str] = set()
    waiting = our_names(written)
    while waiting:
        mentioned = {name for name in _mentioned(written[waiting.pop()]) if name in written} - found
        found |= mentioned
        waiting += mentioned - {"hostvars", "groups", "vars"}
    return found


def _mentioned(value: Any) -> Iterator[str]:
    if isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _mentioned(item)
    elif isinstance(value, str) and ("{{" in value or "{%" in value):
        with contextlib.suppress(jinja2.TemplateSyntaxError):
            # Quoted words too, for lookup('vars', 'gpus').
            tokens = jinja2.Environment(autoescape=True).lex(value)
            yield from (word.strip("'\"") for _line, kind, word in tokens if kind in ("name", "string"))
