#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: tenant_plan
short_description: (Internal) Judge the tenants of a run together, and say which of them need a task
version_added: 2.0.0
description:
  - The first step of the playbook C(onboard_tenant). It writes to no cluster.
  - It rehearses each tenant against one view of its host, and judges their claims together, giving back before taking.
  - Its action prints the plan, and gives it the variables of the play's hosts.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.internal
  - gpufleet.tenancy.connection
options:
  hosts:
    description: The inventory hosts to plan for. The action makes O(tenants), O(others) and O(machines) from them.
    type: list
    elements: str
    default: []
  tenants:
    description:
      - For each tenant, the options of M(gpufleet.tenancy.tenant), and its C(inventory_host).
      - One whose variables could not be evaluated has C(error) in their place.
    type: list
    elements: dict
    default: []
  others:
    description: The inventory's tenants that are not chosen.
    type: list
    elements: str
    default: []
  machines:
    description: The inventory hosts that may be a private tenant's nodes.
    type: list
    elements: str
    default: []
  is_whole:
    description: Whether the run is for the whole inventory, so that the plan can name the tenants which it lacks.
    type: bool
    default: false
  diff:
    description: Whether a preview shows each change's detail. In a real run, each tenant's own task does.
    type: bool
    default: false
  earlier:
    description: The hosts that an earlier plan of the same playbook run gave a turn.
    type: list
    elements: str
    default: []
"""

EXAMPLES = "\n# The playbook onboard_tenant calls it.\n"

RETURN = r"""
lines:
  description: The plan, for people.
  returned: success
  type: list
  elements: str
turns:
  description: What the playbook does for each tenant that is refused, differs or has work left.
  returned: success
  type: list
  elements: dict
unchanged:
  description: By name, each tenant that needs no task, as M(gpufleet.tenancy.tenant) returns it. Empty in check mode.
  returned: success
  type: dict
"""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._fleet.plan.fleet import plan_fleet
from ..module_utils._fleet.plan.publish import publish
from ..module_utils._fleet.plan.quotes import without_quotes
from ..module_utils._fleet.plan.schedule import turns
from ..module_utils._kube.connection import CONNECTION_OPTIONS

_NAMES: Object = {"type": "list", "elements": "str", "default": []}
OPTIONS = {
    **CONNECTION_OPTIONS,
    **dict.fromkeys(("hosts", "others", "machines", "earlier"), _NAMES),
    "tenants": {"type": "list", "elements": "dict", "default": []},
    "is_whole": {"type": "bool", "default": False},
    "diff": {"type": "bool", "default": False},
}


def plan(params: Object, run: Run) -> Object:
    found = plan_fleet(params, run)
    # A preview's log is often as public as its files.
    if run.check_mode or found.folder:
        found = without_quotes(found, params["tenants"])
    for warning in (each for host in found.plans for tenant in host.tenants for each in tenant.warnings):
        run.warn(warning)
    busy = {task.host for task in found.tasks}
    unchanged = {host: tenant for host, tenant in found.hosts.items() if host not in busy}
    lines = publish(found.plans, run, folder=found.folder, diff=params["diff"] and run.check_mode)
    if len(params["tenants"]) == 1 and not run.check_mode:
        lines += [line for tenant in unchanged.values() for line in ("", *tenant.summary)]
    return {
        "lines": lines,
        "turns": turns(found.tasks, list(unchanged), params["earlier"], is_check=run.check_mode),
        "unchanged": {} if run.check_mode else {tenant.name: tenant.description for tenant in unchanged.values()},
    }


OPERATION = Operation(OPTIONS, plan, subject="Cannot plan")

if __name__ == "__main__":
    OPERATION.main()
