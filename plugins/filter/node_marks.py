# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: node_marks
short_description: (Internal) Add the marks of a node that runs tenants' control planes
version_added: 1.0.0
description:
  - Role C(vcluster_standalone) uses this for the labels and taints that it gives M(gpufleet.tenancy.cluster_node).
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.internal
options:
  _input:
    description: The node's own labels.
    type: dict
    required: true
  taints:
    description: Its own taints, as a list or separated by commas.
    type: raw
    required: true
  runs_control_planes:
    description: Add the label by which tenants' control planes find the node.
    type: bool
    required: true
  reserved:
    description: With that label, also add the taint that keeps other pods off.
    type: bool
    required: true
"""

EXAMPLES = "\n# The roles and playbooks call it.\n"

RETURN = r"""
_value:
  description: A mapping with C(labels) and C(taints).
  type: dict
"""

from collections.abc import Callable, Mapping
from typing import Any

from ansible.module_utils.common.validation import check_type_bool, check_type_dict, check_type_list

from ..module_utils._core.names import CONTROL_PLANES


def node_marks(labels: Mapping[str, Any], *, taints: object, runs_control_planes: object, reserved: object) -> object:
    marks: dict[str, Any] = {
        "labels": dict(check_type_dict(labels or {})),
        "taints": list(filter(None, check_type_list(taints or []))),
    }
    if check_type_bool(runs_control_planes):
        marks["labels"] |= {CONTROL_PLANES: "true"}
        marks["taints"] += [f"{CONTROL_PLANES}=true:NoSchedule"] if check_type_bool(reserved) else []
    return marks


class FilterModule:
    def filters(self) -> dict[str, Callable[..., object]]:
        return {"node_marks": node_marks}
