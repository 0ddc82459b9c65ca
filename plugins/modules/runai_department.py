#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: runai_department
short_description: Manage an NVIDIA Run:ai department and its GPU quota
version_added: 1.0.0
description:
  - Creates, changes or deletes a department. An option that is left out keeps its value, and so do CPU and memory
    quotas, scheduling rules and node types.
  - Refuses to delete a department that has projects.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.runai
  - gpufleet.tenancy.runai.cluster
  - gpufleet.tenancy.runai.quota
  - gpufleet.tenancy.connection.diff
options:
  name:
    description: The department's name, of lower-case letters, digits and hyphens.
    type: str
    required: true
  state:
    description: Whether the department should exist.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = r"""
- name: Guarantee a department sixteen GPUs
  gpufleet.tenancy.runai_department:
    cluster: edge
    name: research
    gpus: 16
"""

RETURN = r"""
department:
  description: The department, with the fields of RV(gpufleet.tenancy.runai_department_info#module:departments).
  returned: when O(state=present)
  type: dict
"""

from functools import partial

from ..module_utils._core.operation import Operation
from ..module_utils._systems.runai.options import LIBRARIES
from ..module_utils._systems.runai.tasks import UNIT_OPTIONS, manage_unit

OPTIONS = UNIT_OPTIONS
OPERATION = Operation(
    OPTIONS, partial(manage_unit, "department"), subject="Run:ai department {name}", libraries=LIBRARIES
)

if __name__ == "__main__":
    OPERATION.main()
