#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: tenant_upgrade
short_description: (Internal) Upgrade tenants' clusters, a canary first and then in growing batches
version_added: 1.0.0
description:
  - The engine of the playbook C(gpufleet.tenancy.upgrade_tenants).
  - Takes each tenant of the ledger to its C(tenant_chart_version) and C(tenant_kubernetes_version), and changes
    nothing else. A paused tenant stays as it is.
  - Each tenant first gets a snapshot, where its store supports that. Without C(upgrade_snapshot_url) it goes to the
    control plane's own volume, which keeps the last two.
  - A downgrade, a jump over a minor version, or a snapshot that the upgrade would destroy, for any tenant, is refused
    before the first write.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.internal
  - gpufleet.tenancy.connection
  - gpufleet.tenancy.connection.diff
options:
  inventory:
    description:
      - What the lookup P(gpufleet.tenancy.declared_tenants#lookup) returns.
      - Its C(settings) hold the C(upgrade_*) variables. An unknown one is refused.
    type: dict
    required: true
  limit:
    description: Leave all other tenants out.
    type: list
    elements: str
"""

EXAMPLES = "\n# Playbook upgrade_tenants calls it.\n"

RETURN = r"""
summary:
  description: A line for each tenant of the batches.
  returned: unless the run is refused
  type: list
  elements: str
upgrade:
  description: What was planned, and how it went.
  returned: unless the run is refused
  type: dict
  contains:
    batches: {description: Lists of tenants; the canaries first., type: list, elements: list}
    tenants:
      description:
        - By name, the C(status), the versions C(from) and C(to), the URL of the C(snapshot), and a C(message).
        - Versions have a C(chart_version) and a C(kubernetes_version).
        - The status is V(upgraded), V(planned), V(current), V(paused), V(failed) or V(untouched).
      type: dict
"""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._fleet.declared import DECLARED_OPTIONS, Declared
from ..module_utils._fleet.upgrade.fleet import upgrade_fleet
from ..module_utils._fleet.upgrade.settings import read_upgrade_settings
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect

OPTIONS = {**CONNECTION_OPTIONS, **DECLARED_OPTIONS, "limit": {"type": "list", "elements": "str"}}


def manage(params: Object, run: Run) -> Object:
    settings, declared = read_upgrade_settings(params, run), Declared(params, run)
    with connect(declared.connection, run) as kube:
        return upgrade_fleet(kube, run, declared, settings, params["limit"])


OPERATION = Operation(OPTIONS, manage, subject="Upgrade")

if __name__ == "__main__":
    OPERATION.main()
