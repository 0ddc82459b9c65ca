#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: runai_project_info
short_description: Read NVIDIA Run:ai projects
version_added: 1.0.0
description:
  - Returns the projects of one cluster, with their GPU quotas.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.runai
  - gpufleet.tenancy.runai.cluster
options:
  name:
    description: Return only this project.
    type: str
  department:
    description: Return only the projects of this department.
    type: str
"""

EXAMPLES = r"""
- name: Read the projects of a cluster
  gpufleet.tenancy.runai_project_info:
    cluster: edge
  register: edge
"""

RETURN = r"""
projects:
  description: The matching projects, by name.
  returned: success
  type: list
  elements: dict
  contains:
    id: {description: The ID; empty in check mode for a new one., type: str}
    name: {description: The name., type: str}
    description: {description: The description., type: str}
    default_node_pools: {description: The node pools for workloads that name none., type: list, elements: str}
    quotas:
      description: For each node pool, C(gpus), C(gpu_limit) and C(gpu_weight). V(-1) is unlimited.
      type: dict
      sample: {default: {gpus: 4, gpu_limit: -1, gpu_weight: null}}
    department: {description: The department's name., type: str}
    namespace: {description: The namespace of its workloads; empty until the cluster has made it., type: str}
    phase: {description: 'Its phase, such as V(Creating), V(Ready) or V(Deleting).', type: str}
"""

from functools import partial

from ..module_utils._core.operation import Operation
from ..module_utils._systems.runai.options import LIBRARIES
from ..module_utils._systems.runai.tasks import IN_CLUSTER_OPTIONS, read_units

OPTIONS = {**IN_CLUSTER_OPTIONS, "name": {"type": "str"}, "department": {"type": "str"}}
OPERATION = Operation(
    OPTIONS, partial(read_units, "project"), subject="Cannot read Run:ai projects", libraries=LIBRARIES
)

if __name__ == "__main__":
    OPERATION.main()
