#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: machine_info
short_description: (Internal) Survey a server before it becomes a node
version_added: 1.0.0
description:
  - Reads what the preflight checks need, and which cluster the server belongs to. Needs root, and returns no secret.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.internal
attributes:
  check_mode: {description: Changes nothing in any mode., support: full}
options: {}
"""

EXAMPLES = "\n# Roles private_node and vcluster_standalone call it.\n"

RETURN = ""

from ..module_utils._systems.machine.operation import MachineOperation
from ..module_utils._systems.machine.survey import survey

OPERATION = MachineOperation({}, lambda params, run: {"survey": survey()}, subject="Cannot survey the machine")

if __name__ == "__main__":
    OPERATION.main()
