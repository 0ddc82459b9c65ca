#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_accept
short_description: (Internal) Test nodes, and release those that pass
version_added: 2.0.0
description:
  - The engine of the playbook C(gpufleet.tenancy.accept_nodes), which also has the fabric follow.
  - The entry point C(accept) of the role C(tenant) describes the C(accept_*) variables.
  - A node that does not pass does not fail the task; see RV(acceptance.passed).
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
      - Its C(settings) hold the C(accept_*) variables.
    type: dict
    required: true
  run_tests:
    description: Whether to test nodes. If not, only C(accept_required) is applied.
    type: bool
    default: true
"""

EXAMPLES = "\n# Playbooks accept_nodes and site call it.\n"

RETURN = r"""
summary:
  description: The lines of the table.
  returned: success; empty while the fabric has a step to take
  type: list
  elements: str
reports:
  description: The path of each report, by C(junit) and C(table).
  returned: with RV(acceptance); empty if no node was tested
  type: dict
acceptance:
  description: The verdict.
  returned: when the tests have ended
  type: dict
  contains:
    passed: {description: Whether every node has passed., type: bool}
    nodes:
      description:
        - By name, each node's C(product), C(verdict), C(reason), C(outcome) and C(tests).
        - Each test has a C(name), C(verdict), C(figure), C(reason) and C(seconds).
        - A verdict is V(passed), V(failed) or V(no verdict), and for a test also V(not run).
      type: dict
"""

import contextlib

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._fleet.acceptance.accept import Acceptance
from ..module_utils._fleet.acceptance.settings import read_accept_settings
from ..module_utils._fleet.declared import DECLARED_OPTIONS, Declared
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._kube.identity import host_line
from ..module_utils._state.ledger import Ledger
from ..module_utils._tenant.fences.right_host import check_can_be_a_host
from ..module_utils._tenant.remote_steps import REMOTE_OPTIONS, RemoteSteps, StepPending

OPTIONS = {**CONNECTION_OPTIONS, **DECLARED_OPTIONS, "run_tests": {"type": "bool", "default": True}, **REMOTE_OPTIONS}


def manage(params: Object, run: Run) -> Object:
    declared, remote = Declared(params, run), RemoteSteps(params["resume"] or {})
    settings = read_accept_settings(params, declared.setting("", "image_registry"))
    with connect(declared.connection, run) as kube, contextlib.suppress(StepPending):
        declared.check_host(kube)
        check_can_be_a_host(kube, Ledger(kube, run), is_pinned=declared.is_pinned)
        acceptance = Acceptance(kube, run, remote, declared, settings)
        result = acceptance.carry_out() if params["run_tests"] else {"summary": acceptance.only_require()}
        return {**result, "summary": [host_line(kube), *result["summary"]], **remote.result()}
    return {"summary": [], **remote.result()}


OPERATION = Operation(OPTIONS, manage, subject="Acceptance")

if __name__ == "__main__":
    OPERATION.main()
