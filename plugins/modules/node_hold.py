#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_hold
short_description: (Internal) Quarantine a node, or keep it as a spare
version_added: 2.0.0
description:
  - The engine of the playbook C(gpufleet.tenancy.hold_node), which also has the fabric follow.
  - Closes the node to every tenant, drains it within disruption budgets, and then takes it out of its partition.
  - A node that is down is held too, and is listed in RV(not_drained) while pods may still run there.
notes:
  - The node takes no new pods, not even a Run:ai tenant's. If a budget blocks the drain, run again.
  - A host pod whose volume exists only on that node is left running, with a warning.
  - A cleaning that is due is not forgotten when the reason for its hold changes.
  - A machine that joins under a new name is recognised by its system UUID at the next run. A new mainboard changes
    that UUID.
  - The policy C(nodes.gpufleet.io) keeps the C(not-ready) taint on a node that registers again, until onboarding or a
    release has put our taints back.
  - That policy and the label C(gpufleet.io/held) are copies of the hold. If the ledger loses the hold, it is stored
    again from them, and then ends only by name.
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
      - Its C(settings) hold the playbook's variables. C(hold_node_name) names one node or several.
      - C(hold_node_reason) is V(quarantined), the default, or V(spare). A spare must be healthy and be no tenant's.
      - C(hold_node_note) is up to 300 characters for the audit. By default it is the faults that the node shows.
    type: dict
    required: true
"""

EXAMPLES = "\n# Playbook hold_node calls it.\n"

RETURN = r"""
not_drained:
  description: The nodes that are down, and on which pods may still run.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._fleet.declared import DECLARED_OPTIONS, Declared
from ..module_utils._fleet.hold import hold_nodes, read_hold
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._kube.identity import host_line
from ..module_utils._tenant.remote_steps import REMOTE_OPTIONS, RemoteSteps

OPTIONS = {**CONNECTION_OPTIONS, **DECLARED_OPTIONS, **REMOTE_OPTIONS}


def manage(params: Object, run: Run) -> Object:
    request, declared, remote = read_hold(params), Declared(params, run), RemoteSteps(params["resume"] or {})
    with connect(declared.connection, run) as kube:
        declared.check_host(kube)
        result = hold_nodes(kube, run, remote, declared, request)
        return {**result, "summary": result["summary"] and [*result["summary"], host_line(kube)], **remote.result()}


OPERATION = Operation(OPTIONS, manage, subject="Cannot take the node out of use")

if __name__ == "__main__":
    OPERATION.main()
