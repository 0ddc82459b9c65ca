#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cluster_node
short_description: Label and await a joined Node, or drain and delete it
version_added: 1.0.0
description:
  - Waits until the kubelet has registered the Node, gives it its labels and taints, and waits until it is Ready.
  - A label or taint that an earlier run set and this one omits is removed. All others stay.
  - O(state=absent) cordons the Node, evicts its pods within their disruption budgets and deletes it.
    O(state=present) lifts the cordon of a removal that did not finish.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.connection
  - gpufleet.tenancy.connection.diff
options:
  name:
    description: The Node's name.
    type: str
    required: true
  state:
    description: Whether the Node should exist.
    type: str
    choices: [present, absent]
    default: present
  labels:
    description: Labels for the Node.
    type: dict
    default: {}
  taints:
    description: Taints for the Node, each as C(KEY=VALUE:EFFECT) or C(KEY:EFFECT).
    type: list
    elements: str
    default: []
  wait_ready:
    description: Whether to wait until it is Ready, which needs a network plugin.
    type: bool
    default: true
  force:
    description: Delete its pods despite their budgets, and only warn if the cluster refuses the drain or the deletion.
    type: bool
    default: false
  timeout:
    description: Seconds to wait in all.
    type: int
    default: 600
"""

EXAMPLES = r"""
- name: Take a node out of the cluster
  gpufleet.tenancy.cluster_node:
    name: gpu-07
    state: absent
"""

RETURN = r""""""

from ..module_utils._core.data import Object
from ..module_utils._core.names import checked_labels
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Deadline, Run
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._site.servers.nodes.node import ensure_node, force_out_node, read_taints, remove_node

OPTIONS = {
    **CONNECTION_OPTIONS,
    "name": {"type": "str", "required": True},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "labels": {"type": "dict", "default": {}},
    "taints": {"type": "list", "elements": "str", "default": []},
    "wait_ready": {"type": "bool", "default": True},
    "force": {"type": "bool", "default": False},
    "timeout": {"type": "int", "default": 600},
}


def manage(params: Object, run: Run) -> Object:
    labels, taints = checked_labels("labels", params["labels"]), read_taints(params["taints"])
    deadline = Deadline(params["timeout"])
    with connect(params, run) as kube:
        if params["state"] == "present":
            ensure_node(kube, run, params["name"], labels, taints, deadline, wait_ready=params["wait_ready"])
        else:
            (force_out_node if params["force"] else remove_node)(kube, run, params["name"], deadline)
    return {}


OPERATION = Operation(OPTIONS, manage, subject="Node {name}")

if __name__ == "__main__":
    OPERATION.main()
