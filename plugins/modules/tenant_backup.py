#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: tenant_backup
short_description: (Internal) Back up tenants' clusters and the site's own state to an S3 store
version_added: 2.0.0
description:
  - The engine of the playbook C(gpufleet.tenancy.backup). The role C(gpufleet.tenancy.tenant) describes the
    C(backup_*) variables under its entry point C(backup).
  - Streams each tenant's snapshot through the host's API server, encrypts it with age, and uploads it from here. So
    the store's keys never enter the cluster, and the store never holds anything but a manifest unencrypted.
  - A backup counts once it has been read back. Only then are older ones pruned.
  - Tenants are saved side by side. If one fails the others go on, and the task fails at its end.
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
      - Its C(settings) hold the C(backup_*) variables.
    type: dict
    required: true
  limit:
    description: Leave all other tenants out. The site's state is always saved.
    type: list
    elements: str
"""

EXAMPLES = "\n# Playbook backup calls it.\n"

RETURN = r"""
summary:
  description: A line for each backup, and one for the volume claims that it does not cover.
  returned: unless the run is refused
  type: list
  elements: str
backup:
  description: How each backup went.
  returned: unless the run is refused
  type: dict
  contains:
    site:
      description:
        - The C(status), which is V(saved), V(planned), V(skipped) or V(failed), and a C(message) for the last two.
        - The backup's C(url) and C(bytes), and how many older ones were C(pruned).
        - The C(uncovered_claims) as C(NAMESPACE/NAME), or null if they cannot be listed.
      type: dict
    tenants:
      description: The same for each tenant, by name.
      type: dict
"""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._fleet.backup.fleet import back_up_fleet
from ..module_utils._fleet.backup.settings import read_backup_settings
from ..module_utils._fleet.declared import DECLARED_OPTIONS, Declared
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect

OPTIONS = {**CONNECTION_OPTIONS, **DECLARED_OPTIONS, "limit": {"type": "list", "elements": "str"}}


def manage(params: Object, run: Run) -> Object:
    settings, declared = read_backup_settings(params, run), Declared(params, run)
    with connect(declared.connection, run) as kube:
        return back_up_fleet(kube, run, declared, settings, params["limit"])


OPERATION = Operation(OPTIONS, manage, subject="Backup")

if __name__ == "__main__":
    OPERATION.main()
