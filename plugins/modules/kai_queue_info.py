#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: kai_queue_info
short_description: Read KAI Scheduler queues
version_added: 1.0.0
description:
  - Returns queues with their shares and current use.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.connection
options:
  name:
    description: Return only this queue.
    type: str
  parent:
    description: Return only the children of this queue, or the roots for an empty string.
    type: str
"""

EXAMPLES = r"""
- name: Read the queues of a department
  gpufleet.tenancy.kai_queue_info:
    parent: research
  register: research
"""

RETURN = r"""
queues:
  description: The matching queues, by name.
  returned: success
  type: list
  elements: dict
  contains:
    name: {description: The name., type: str}
    parent: {description: The parent; empty for a root., type: str}
    priority: {description: The priority among siblings., type: int}
    display_name: {description: The name in KAI's messages., type: str}
    preempt_min_runtime: {description: How long a job is safe from preemption., type: str}
    reclaim_min_runtime: {description: How long a job is safe from reclaim., type: str}
    labels: {description: The labels., type: dict}
    gpu:
      description: C(quota), C(limit) and C(weight), in devices. V(-1) is unlimited.
      type: dict
      sample: {quota: 4, limit: -1, weight: 1}
    cpu: {description: The same in millicores., type: dict}
    memory: {description: The same in megabytes of 1000000 bytes., type: dict}
    children: {description: The child queues that KAI has seen., type: list, elements: str}
    allocated: {description: What its jobs and its children's hold; as Kubernetes quantities by resource., type: dict}
    allocated_non_preemptible: {description: The part of that which cannot be reclaimed., type: dict}
    requested: {description: What its running and pending jobs ask for., type: dict}
"""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._systems.kai.queue import QUEUE, describe_queue, require_kai

OPTIONS = {**CONNECTION_OPTIONS, "name": {"type": "str"}, "parent": {"type": "str"}}


def read(params: Object, run: Run) -> Object:
    with connect(params, run) as kube:
        require_kai(kube)
        found = [kube.get(QUEUE, params["name"])] if params["name"] else kube.find(QUEUE)
    queues = [describe_queue(queue) for queue in found if queue]
    return {"queues": [queue for queue in queues if params["parent"] in (None, queue["parent"])]}


OPERATION = Operation(OPTIONS, read, subject="Cannot read queues")

if __name__ == "__main__":
    OPERATION.main()
