#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_release
short_description: (Internal) Release a held node or machine
version_added: 2.0.0
description:
  - The engine of the playbook C(gpufleet.tenancy.release_node), which also has the fabric follow.
  - Runs C(tenant_cleaning_package) on a host node that awaits its cleaning. Without a package, nothing is wiped.
  - A host node then returns to the tenant that it was kept for, or joins the shared pool. A machine can be given
    to a private tenant again.
notes:
  - A node with a fault is refused unless C(release_node_despite_faults) also names it. Its GPUs are then recorded
    anew.
  - A node that has failed its acceptance, or has no verdict, is refused unless C(release_node_untested) also names
    it.
  - A trusted tenant's former node is held only if it is away when its cleaning is due, or if all of that tenant's
    state is lost.
  - Once C(tenant_cleaning_package) is set, two other runs end the hold of a node that awaits cleaning. One onboards
    or offboards the tenant that gave it up, and the other onboards a tenant that lists it in C(tenant_nodes).
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.internal
  - gpufleet.tenancy.connection
  - gpufleet.tenancy.connection.diff
  - gpufleet.tenancy.fabric.remote_steps
options:
  inventory:
    description:
      - What the lookup P(gpufleet.tenancy.declared_tenants#lookup) returns.
      - Its C(settings) hold C(release_node_name), which names one node or several, C(release_node_despite_faults)
        and C(release_node_untested).
    type: dict
    required: true
  machines:
    description: The inventory's hosts. A name that is not held is refused unless it is one of these, or a host node.
    type: list
    elements: str
"""

EXAMPLES = "\n# Playbook release_node calls it.\n"

RETURN = ""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._fleet.declared import DECLARED_OPTIONS, Declared
from ..module_utils._fleet.release import read_release, release_nodes
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._kube.identity import host_line
from ..module_utils._tenant.remote_steps import REMOTE_OPTIONS, RemoteSteps

OPTIONS = {**CONNECTION_OPTIONS, **DECLARED_OPTIONS, "machines": {"type": "list", "elements": "str"}, **REMOTE_OPTIONS}


def manage(params: Object, run: Run) -> Object:
    request, declared, remote = read_release(params), Declared(params, run), RemoteSteps(params["resume"] or {})
    with connect(declared.connection, run) as kube:
        declared.check_host(kube)
        lines = release_nodes(kube, run, remote, declared, request, params["machines"] or ())
        return {"summary": [*lines, host_line(kube)] if lines else [], **remote.result()}


OPERATION = Operation(OPTIONS, manage, subject="Cannot release the node")

if __name__ == "__main__":
    OPERATION.main()
