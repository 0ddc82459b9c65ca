#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: kai_queue
short_description: Manage a KAI Scheduler queue
version_added: 1.0.0
description:
  - Creates, changes or deletes a queue. An option that is left out keeps its value.
  - All nine quota, limit and weight numbers are always written, because KAI reads a missing limit as zero.
  - Refuses what KAI would accept and then mishandle, which is a missing parent, a cycle, a quota above its limit,
    a child under a queue that has workloads, and deleting a queue that has children or workloads.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.connection
  - gpufleet.tenancy.connection.diff
options:
  name:
    description: The queue's name, of at most 63 characters.
    type: str
    required: true
  state:
    description: Whether the queue should exist.
    type: str
    choices: [present, absent]
    default: present
  parent:
    description:
      - The parent queue. An empty string makes this queue a root.
      - Give a parent to every queue that runs jobs, since older KAI releases mishandle jobs in a root queue.
    type: str
  priority:
    description: Among siblings, the higher priority gets idle resources first. KAI assumes 100.
    type: int
  display_name:
    description: The name in KAI's messages. An empty string removes it.
    type: str
  preempt_min_runtime:
    description: How long a job is safe from preemption, as in V(10m). An empty string removes it.
    type: str
  reclaim_min_runtime:
    description: How long a job is safe from reclaim by other queues, as in V(10m). An empty string removes it.
    type: str
  labels:
    description: Labels to set, such as C(kai.scheduler/node-pool). A null value removes a label; others are kept.
    type: dict
  gpu:
    description: The share of GPUs, in devices such as V(4) or V(0.5).
    type: dict
    suboptions: &share
      quota:
        description:
          - The guarantee, as a Kubernetes quantity or V(unlimited).
          - A new queue has none, except that one with a GPU guarantee gets CPU and memory quota up to their limits,
            without which it could not reclaim its GPUs.
        type: raw
      limit:
        description: The cap, as a Kubernetes quantity or V(unlimited). A new queue has none.
        type: raw
      weight:
        description: The share of idle resources, relative to siblings. A new queue has 1.
        type: raw
  cpu:
    description: The share of CPU, in quantities such as V(16) or V(500m).
    type: dict
    suboptions: *share
  memory:
    description: The share of memory, in quantities such as V(64Gi).
    type: dict
    suboptions: *share
"""

EXAMPLES = r"""
- name: Guarantee four GPUs, and lend up to four more
  gpufleet.tenancy.kai_queue:
    name: batch
    parent: platform
    gpu: {quota: 4, limit: 8}
    memory: {limit: 512Gi}

- name: Delete the queue
  gpufleet.tenancy.kai_queue:
    name: batch
    state: absent
"""

RETURN = r"""
queue:
  description: The queue, with the fields of RV(gpufleet.tenancy.kai_queue_info#module:queues).
  returned: when O(state=present)
  type: dict
"""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._systems.kai.options import queue_request
from ..module_utils._systems.kai.queue import describe_queue, ensure_queue, remove_queue

SHARE = {"type": "dict", "options": {"quota": {"type": "raw"}, "limit": {"type": "raw"}, "weight": {"type": "raw"}}}
OPTIONS = {
    **CONNECTION_OPTIONS,
    "name": {"type": "str", "required": True},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "parent": {"type": "str"},
    "priority": {"type": "int"},
    "display_name": {"type": "str"},
    "preempt_min_runtime": {"type": "str"},
    "reclaim_min_runtime": {"type": "str"},
    "labels": {"type": "dict"},
    "gpu": SHARE,
    "cpu": SHARE,
    "memory": SHARE,
}


def manage(params: Object, run: Run) -> Object:
    request = queue_request(params)
    with connect(params, run) as kube:
        if params["state"] == "absent":
            remove_queue(kube, run, request.name)
            return {}
        return {"queue": describe_queue(ensure_queue(kube, run, request))}


OPERATION = Operation(OPTIONS, manage, subject="Queue {name}")

if __name__ == "__main__":
    OPERATION.main()
