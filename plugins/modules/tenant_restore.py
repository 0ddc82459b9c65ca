#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: tenant_restore
short_description: (Internal) Bring tenants' clusters and the site's own state back from backups
version_added: 2.0.0
description:
  - The engine of the playbook C(gpufleet.tenancy.restore). The role C(gpufleet.tenancy.tenant) describes the
    C(restore_*) variables under its entry point C(restore).
  - Without O(load), it verifies every chosen backup and rehearses each tenant. Only then does it restore the site's own
    state, and claim the names and PKeys of tenants that are gone.
  - With O(load), it stops one tenant's control plane, replaces its data and starts it. If that fails, it puts the
    former data back.
  - M(gpufleet.tenancy.tenant) puts up the fences of a tenant that is gone between the two, and ends every restore.
requirements:
  - botocore >= 1.36
  - pyrage >= 1.2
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
      - Its C(settings) hold the C(restore_*) and C(backup_*) variables, and C(upgrade_snapshot_options).
    type: dict
    required: true
  limit:
    description: Restore these tenants of the inventory, and not the whole site.
    type: list
    elements: str
  answered:
    description: The names of the C(tenant_*) variables that are extra variables.
    type: list
    elements: str
  machines:
    description: The inventory hosts that a private tenant may have.
    type: list
    elements: str
  fabric:
    description: The site's InfiniBand fabric, if it has one.
    type: dict
    suboptions:
      backend: {description: The value of C(ib_fabric_backend)., type: str}
      pkey_range: {description: The value of C(ib_fabric_pkey_range)., type: raw}
  load:
    description: The tenant whose data to replace, from RV(tenants).
    type: dict
    suboptions:
      name: {description: The tenant's name., type: str, required: true}
      source: {description: The URL of its backup or snapshot., type: str, required: true}
"""

EXAMPLES = "\n# Playbook restore calls it.\n"

RETURN = r"""
summary:
  description: The plan or, with O(load), what became of the tenant's volume claims.
  returned: success
  type: list
  elements: str
tenants:
  description: The tenants to restore.
  returned: without O(load)
  type: list
  elements: dict
  contains:
    name: {description: The name., type: str}
    source: {description: The URL of its backup or snapshot., type: str}
    is_gone: {description: Whether its cluster has to be made anew., type: bool}
    needs_data: {description: False if an earlier run has loaded its data., type: bool}
"""

import contextlib

from ..module_utils._core.data import Object
from ..module_utils._core.errors import about
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._fleet.declared import DECLARED_OPTIONS, Declared
from ..module_utils._fleet.restore.fleet import Restores
from ..module_utils._fleet.restore.settings import read_restore_settings
from ..module_utils._fleet.restore.sources import Sources
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._tenant.remote_steps import REMOTE_OPTIONS

OPTIONS = {
    **CONNECTION_OPTIONS,
    **DECLARED_OPTIONS,
    **{name: {"type": "list", "elements": "str"} for name in ("limit", "answered", "machines")},
    "fabric": REMOTE_OPTIONS["fabric"],
    "load": {"type": "dict", "options": {name: {"type": "str", "required": True} for name in ("name", "source")}},
}


def manage(params: Object, run: Run) -> Object:
    settings, declared, load = read_restore_settings(params), Declared(params, run), params["load"]
    with connect(declared.connection, run) as kube, contextlib.ExitStack() as exits:
        declared.check_host(kube)
        restores = Restores(kube, run, params, declared, settings, Sources(kube, run, params, exits))
        if not load:
            return restores.prepare()
        with about(f"tenant {load['name']}"):
            return restores.load(load["name"], load["source"])


OPERATION = Operation(OPTIONS, manage, subject="Restore")

if __name__ == "__main__":
    OPERATION.main()
