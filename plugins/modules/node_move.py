#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_move
short_description: (Internal) Move a host node to another tenant or to the pool
version_added: 1.0.0
description:
  - The engine of the playbook C(gpufleet.tenancy.move_node), which also has the fabric follow.
  - Drains and cleans the node, passes its claim on, and only then opens it to its next owner.
  - A move that the inventory contradicts is refused. One that was stopped goes on where it was.
notes:
  - It applies no other edit of the inventory. Both tenants' queues follow the node. For a tenant that a survey made,
    the stored C(tenant_nodes) or C(tenant_node_count) is changed.
  - With a fabric, set the fabric's variables for the group C(all).
  - A node from the pool is claimed first, so that its GPUs cannot be promised twice. Without a cleaning package, its
    ports go straight between a tenant's partition and the pool's.
  - The node is closed with a taint, so a cordon of your own stays as it is.
  - A move to a tenant that is not onboarded is refused, and so is one to or from a private tenant. Edit
    C(tenant_nodes) and run onboarding instead.
  - To evict through a tenant's API that is not exposed or does not answer, the account needs the right
    C(pods/portforward).
  - The host's copies of tenants' disruption budgets stay, since without them C(kubectl drain) would end protected
    pods. On the host, a copy also counts and protects matching pods of the tenant's other namespaces.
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
      - Its C(settings) hold C(move_node_name), the node, and C(move_node_to), a dedicated tenant or V(pool).
    type: dict
    required: true
"""

EXAMPLES = "\n# Playbook move_node calls it.\n"

RETURN = ""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._fleet.declared import DECLARED_OPTIONS, Declared
from ..module_utils._fleet.move import POOL, move_node, outcome, read_move
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._kube.identity import host_line
from ..module_utils._tenant.remote_steps import REMOTE_OPTIONS, RemoteSteps

OPTIONS = {**CONNECTION_OPTIONS, **DECLARED_OPTIONS, **REMOTE_OPTIONS}


def manage(params: Object, run: Run) -> Object:
    node, to = read_move(params)
    declared, remote = Declared(params, run), RemoteSteps(params["resume"] or {})
    with connect(declared.connection, run) as kube:
        declared.check_host(kube)
        move, host = move_node(kube, run, remote, declared, node, to), host_line(kube)
    # Once the claim has been passed on, only the first call knows where it came from.
    giver = remote.done.setdefault("from", move.giver or POOL)
    summary = [] if remote.pending and not run.check_mode else [outcome(run, move, giver, to), host]
    return {"move": {"node": node, "from": giver, "to": to}, "summary": summary, **remote.result()}


OPERATION = Operation(OPTIONS, manage, subject="Cannot move the node")

if __name__ == "__main__":
    OPERATION.main()
