#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_operator_info
short_description: Read the health of the GPU Operator
version_added: 1.0.0
description:
  - Judges by its DaemonSets and what the nodes offer, since a ClusterPolicy is also C(ready) without a working GPU.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.connection
options:
  min_gpu_nodes:
    description: How many nodes must offer GPUs.
    type: int
    default: 1
"""

EXAMPLES = r"""
- name: Fail unless 64 nodes offer GPUs
  gpufleet.tenancy.gpu_operator_info:
    min_gpu_nodes: 64
  register: gpus
  failed_when: not gpus.healthy
"""

RETURN = r"""
healthy:
  description: Whether there is no problem.
  returned: success
  type: bool
problems:
  description: What keeps it from being healthy.
  returned: success
  type: list
  elements: str
concerns:
  description: What differs from the request without being a problem, such as a driver that is held back.
  returned: success
  type: list
  elements: str
  version_added: 2.0.0
state:
  description: What the ClusterPolicy says of itself; null without one. It is C(notReady) while a driver is held back.
  returned: success
  type: str
nodes:
  description: The GPU resources that each ready node offers.
  returned: success
  type: dict
  sample: {gpu-01: {nvidia.com/gpu: 8}}
"""

from ..module_utils._core.data import Object, dig
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._systems.gpu_operator.health import concerns, observe, problems

OPTIONS = {**CONNECTION_OPTIONS, "min_gpu_nodes": {"type": "int", "default": 1}}


def read(params: Object, run: Run) -> Object:
    with connect(params, run) as kube:
        seen = observe(kube)
    found = problems(seen, params["min_gpu_nodes"])
    return {
        "healthy": not found,
        "problems": found,
        "concerns": list(concerns(seen)),
        "state": dig(seen.policy, "status.state"),
        "nodes": seen.offers,
    }


OPERATION = Operation(OPTIONS, read, subject="Cannot read the GPU Operator")

if __name__ == "__main__":
    OPERATION.main()
