"""Internal: find the mistakes on a tenant's host that a module cannot see, since it gets only our variables."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from ansible.parsing.dataloader import DataLoader
from ansible.utils.vars import load_extra_vars

from ..module_utils._tenant.input.near_misses import HostVariables, near_misses
from ..module_utils._tenant.input.reach import Answers, Play, can_change_a_tenant
from ._feeding import feeding, our_names
from ._ini_source import respelt_numbers
from ._yaml_source import is_same_place, lost_in_reading


class Mistakes:
    """A checker of the variables of a run's hosts, which evaluates none of them."""

    def __init__(self, loader: DataLoader, task_variables: Mapping[str, Any]) -> None:
        self.loader, self._groups = loader, task_variables["groups"]
        self._extra, self._hosts = load_extra_vars(loader), task_variables["hostvars"]
        self._of_all_hosts = self._hosts.raw_get("localhost")
        # One checker may serve a thousand hosts, each of which asks about all the others.
        self._reaching = functools.cache(self._find_reaching)
        self._feeds_on_any_tenant = functools.cache(self._find_feeding)

    def written(self, task_variables: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return a task's variables with the inventory's own "vars", which Ansible's hides there."""
        return {**task_variables, "vars": self._hosts.raw_get(task_variables["inventory_hostname"]).get("vars")}

    def of_host(self, written: Mapping[str, Any]) -> list[str]:
        """Return a sentence on each mistake among one host's variables."""
        shared = [name for name, value in self._of_all_hosts.items() if is_same_place(written.get(name), value)]
        host = HostVariables(written, self._extra, shared, feeding(written), self._feeds_on_any_tenant)
        found = [
            *near_misses(host),
            *lost_in_reading(self.loader, written, written.get("group_names", ())),
            *respelt_numbers(self.loader, written),
        ]
        if "vars" in self._groups.get("tenants", ()):
            found.append("The group tenants has a host named vars; move vars: out of hosts:, so that it is beside it.")
        return found

    def answers(self, written: Mapping[str, Any]) -> Answers:
        """Return our variables that extra variables set, also as -e gpus=4 does where tenant_gpus is {{ gpus }}."""
        answers = {name: [name] for name in our_names(self._extra)}
        for extra, fed in sorted(feeding(written, with_credentials=False).items()):
            for name in filter(can_change_a_tenant, fed) if extra in self._extra else ():
                answers.setdefault(name, []).append(extra)
        return answers

    def shared_answers(self, written: Mapping[str, Any], play: Play) -> Answers:
        """Return the answers, except those that reach this host alone, such as its own entry in a file of secrets."""
        if play.has_unseen_tenants:
            return self.answers(written)

        def is_shared(extra: str) -> bool:
            # What the inventory does not explain comes from the play, and so reaches all its hosts.
            is_of_the_play = extra not in self._reaching(play.host) or not play.is_tenant_host
            return is_of_the_play or any(extra in self._reaching(host) for host in play.hosts if host != play.host)

        answers = {
            name: [extra for extra in extras if extra == name or is_shared(extra)]
            for name, extras in self.answers(written).items()
        }
        return {name: extras for name, extras in answers.items() if extras}

    def _find_reaching(self, host: str) -> set[str]:
        """Return the extra variables that set any of our variables on a host of the inventory."""
        return {extra for extras in self.answers(self._hosts.raw_get(host)).values() for extra in extras}

    def _find_feeding(self, name: str, ours: str) -> bool:
        return any(ours in feeding(self._hosts.raw_get(host)).get(name, ()) for host in self._groups.get("tenants", ()))


def play_of(variables: Mapping[str, Any], tenant_name: object) -> Play:
    host = variables["inventory_hostname"]
    # AWX's slices are jobs of a workflow, and nothing else tells them apart.
    may_be_sliced = "awx_workflow_job_id" in variables and variables.get("ansible_limit") != host
    earlier = variables.get("__tenant_result", {}).get("tenant", {}).get("name")
    # The playbook's own loop goes over the stages of one tenant.
    is_in_a_loop = variables.get("ansible_loop_var") not in (None, "__tenant_stage")
    is_called_again = bool(tenant_name) and (is_in_a_loop or earlier not in (None, tenant_name))
    return Play(
        host,
        variables.get("ansible_play_hosts_all", [host]),
        is_tenant_host="tenants" in variables["group_names"],
        has_unseen_tenants=may_be_sliced or is_called_again,
    )
