#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_package_info
short_description: Read NodeWright's rollouts
version_added: 1.0.0
description:
  - Returns each resource with its progress and what blocks it. A cluster without NodeWright has none.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.connection
options:
  name:
    description: Return only this resource.
    type: str
"""

EXAMPLES = r"""
- name: See how far a rollout has come
  gpufleet.tenancy.node_package_info:
    name: kernel-tuning
  register: rollout
"""

RETURN = r"""
api_version:
  description: The generation of the API that is in use; empty if none is served.
  returned: success
  type: str
  sample: nodewright.nvidia.com/v1alpha1
operator:
  description: The operator's C(namespace), Helm C(release), C(chart_version) and whether it is C(ready). Empty if none.
  returned: success
  type: dict
resources:
  description: The matching resources, by name.
  returned: success
  type: list
  elements: dict
  contains:
    name: {description: The name., type: str}
    status:
      description:
        - V(complete), V(in_progress), V(blocked), V(erroring), V(paused), V(disabled), V(no_nodes) or V(deleting).
        - V(complete) means that the current spec has run on every node that is not ignored.
      type: str
    summary: {description: One line., type: str, sample: "5/32 nodes, gpu-07 draining"}
    nodes:
      description: By name, with NodeWright's C(status), a C(detail), C(cordoned) and the stages of C(packages).
      type: dict
    blockers:
      description: What holds a drain now, with C(node), C(pod), C(tenant) and C(reason).
      type: list
      elements: dict
    stopped: {description: The compartments that failures have stopped., type: list, elements: str}
    packages: {description: Each package's version., type: dict}
    owner: {description: V(gpufleet); V(aicr) for AI Cluster Runtime; or V(other)., type: str}
    tenant: {description: The tenant that it was made for; or empty., type: str}
"""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._systems.nodewright.api import describe_operator, find_operator
from ..module_utils._systems.nodewright.waiting import read_rollouts

OPTIONS = {**CONNECTION_OPTIONS, "name": {"type": "str"}}


def read(params: Object, run: Run) -> Object:
    with connect(params, run) as kube:
        deployment = find_operator(kube)
        api, rollouts = read_rollouts(kube, run, deployment, params["name"])
    operator = describe_operator(deployment)
    return {"api_version": api.kind.api_version if api else "", "operator": operator, "resources": rollouts}


OPERATION = Operation(OPTIONS, read, subject="Cannot read node packages")

if __name__ == "__main__":
    OPERATION.main()
