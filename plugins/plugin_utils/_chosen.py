"""Internal: the options that the role would give the tenant module on each of many hosts, without a task for each."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.playbook.task import Task
from ansible.template import Templar
from ansible.utils.vars import load_extra_vars

from ..module_utils._tenant.input.reach import NAME
from ._feeding import our_names
from ._host_variables import evaluated, host_kubeconfig, tenant_variables
from ._listed_nodes import ListedNodes
from ._mistakes import Mistakes


def chosen_tenants(task: Task, templar: Templar, variables: dict[str, Any], hosts: Sequence[str]) -> list[Any]:
    """Return the options of each host. This follows roles/tenant/tasks/advance.yml, in Python for the sake of speed."""
    loader, manager, play = task.get_loader(), task.get_variable_manager(), task.get_play()
    # No public interface gives a host's variables together with those of the play and the role.
    mistakes, inventory = Mistakes(loader, variables), variables["hostvars"]._inventory
    answered, started_in = our_names(load_extra_vars(loader)), Path.cwd().resolve()
    # The play's other host, localhost, is no tenant that an extra variable could reach.
    of_the_run = {"ansible_play_hosts_all": hosts, "ansible_play_hosts": hosts, "ansible_play_batch": hosts}
    tenants, listed = [], ListedNodes(templar, variables)
    for host in hosts:
        scope = {**manager.get_vars(play=play, host=inventory.get_host(host), task=task), **of_the_run}
        own_templar = templar.copy_with_new_env(available_variables=scope)
        try:
            own = _options(own_templar, scope, mistakes, listed)
            # What cannot be sent to a module, such as a date for a key, must fail this tenant alone.
            json.dumps(own, default=str)
        except (AnsibleError, TypeError) as error:
            own = {"name": host, "error": f"a variable cannot be evaluated: {str(error).rstrip('.')}."}
            # The plan's files say why it is refused.
            with contextlib.suppress(AnsibleError):
                own["variables"] = evaluated(own_templar, scope, ["tenant_plan_dir"])
        folders = [str(each) for each in (started_in, scope.get("inventory_dir"), scope["playbook_dir"]) if each]
        tenants.append({**own, "inventory_host": host, "answered": answered, "search_path": folders})
    return tenants


def _options(templar: Templar, scope: dict[str, Any], mistakes: Mistakes, listed: ListedNodes) -> dict[str, Any]:
    variables = tenant_variables(templar, scope, mistakes, listed)
    fabric = evaluated(templar, scope, ("ib_fabric_backend", "ib_fabric_pkey_range"))
    return {
        "name": str(variables.get(NAME) or "").strip() or scope["inventory_hostname"],
        "kubeconfig": variables.get("tenant_host_kubeconfig") or host_kubeconfig(templar, scope),
        "variables": variables,
        "origin": scope.get("__tenant_origin", "inventory"),
        "fabric": {key: fabric.get(f"ib_fabric_{key}") for key in ("backend", "pkey_range")},
    }
