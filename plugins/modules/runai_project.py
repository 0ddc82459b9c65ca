#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: runai_project
short_description: Manage an NVIDIA Run:ai project and its GPU quota
version_added: 1.0.0
description:
  - Creates, changes or deletes a project. An option that is left out keeps its value, and so do CPU and memory
    quotas and scheduling rules.
  - Refuses to delete a project that has workloads or data volumes, unless O(confirm_delete) names it. Run:ai then
    deletes them with the project. The module waits until the project is gone.
  - A tenant's teams are better declared in C(tenant_runai_teams).
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.runai
  - gpufleet.tenancy.runai.cluster
  - gpufleet.tenancy.runai.quota
  - gpufleet.tenancy.connection.diff
options:
  name:
    description: The project's name, of lower-case letters, digits and hyphens.
    type: str
    required: true
  state:
    description: Whether the project should exist.
    type: str
    choices: [present, absent]
    default: present
  confirm_delete:
    description: The project's name again, to delete it together with its workloads and data volumes.
    type: str
  department:
    description: The department, by default C(default). Run:ai cannot change it later.
    type: str
  namespace:
    description: The namespace for the project's workloads, if Run:ai is not to choose. It cannot be changed later.
    type: str
"""

EXAMPLES = r"""
- name: Guarantee a project four GPUs, and lend it up to four more
  gpufleet.tenancy.runai_project:
    cluster: edge
    name: nlp
    department: research
    gpus: 4
    gpu_limit: 8
"""

RETURN = r"""
project:
  description: The project, with the fields of RV(gpufleet.tenancy.runai_project_info#module:projects).
  returned: when O(state=present)
  type: dict
"""

from functools import partial

from ..module_utils._core.operation import Operation
from ..module_utils._systems.runai.options import LIBRARIES
from ..module_utils._systems.runai.tasks import CONFIRM_OPTION, UNIT_OPTIONS, manage_unit

OPTIONS = {**UNIT_OPTIONS, **CONFIRM_OPTION, "department": {"type": "str"}, "namespace": {"type": "str"}}
OPERATION = Operation(OPTIONS, partial(manage_unit, "project"), subject="Run:ai project {name}", libraries=LIBRARIES)

if __name__ == "__main__":
    OPERATION.main()
