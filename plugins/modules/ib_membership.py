#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: ib_membership
short_description: (Internal) Keep each node's InfiniBand ports in its owner's partition
version_added: 1.0.0
description:
  - Stores the nodes' GUIDs in the host cluster, and makes the partitions of tenants and of the pool follow the ledger.
  - The cluster and UFM are called from the control machine. With O(backend=opensm), the files and ports are reached on
    the task's host, so delegate to the manager's.
  - Runs take turns under a lock in the cluster. One that finds nothing to change writes nothing.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.internal
  - gpufleet.tenancy.connection
  - gpufleet.tenancy.connection.diff
  - gpufleet.tenancy.fabric
  - gpufleet.tenancy.fabric.rest
  - gpufleet.tenancy.fabric.site
options:
  state:
    description:
      - V(present) sets the partition of O(tenant), or without it all partitions.
      - V(possible) changes nothing, and fails unless the ports of O(tenant) could be isolated now.
      - V(absent) removes the pool's partition and the stored GUIDs, once no tenant has a partition.
    type: str
    choices: [present, possible, absent]
    default: present
  tenant:
    description: The one tenant whose ports move.
    type: dict
    suboptions:
      name:
        description: Its name in the ledger.
        type: str
        required: true
      pkey:
        description: Its PKey, or 0 if it has none yet.
        type: raw
      nodes:
        description: The nodes whose ports must be in its partition.
        type: raw
      leaving:
        description: The nodes that it gives up. The ports of host nodes go to the pool's partition.
        type: raw
      cleaning:
        description: The nodes that are between owners. Their ports are in no partition.
        type: raw
      parting:
        description: Those of its nodes that it is about to give up. Their ports need not be up, or known.
        type: raw
      closing:
        description: Whether to remove its partition.
        type: bool
        default: false
      needs_keys:
        description: >-
          Whether somebody who is not trusted is root on its nodes, or has their RDMA devices. O(state=possible) then
          fails unless the fabric's management keys are in force.
        type: bool
        default: false
        version_added: 2.0.0
  prune:
    description: Without O(tenant), whether to remove partitions in O(pkey_range) that no tenant has.
    type: bool
    default: false
  confirm_delete:
    description: The value of O(pool_pkey), needed for O(state=absent).
    type: raw
"""

EXAMPLES = "\n# Role ib_fabric calls it.\n"

RETURN = ""

from functools import partial

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._site.partitions.membership import (
    SITE_OPTIONS,
    Apply,
    check_tenant,
    remove_all,
    sync_all,
    sync_tenant,
)
from ..module_utils._systems.infiniband.manager import MANAGER_OPTIONS, apply_layout

TENANT = {
    "name": {"type": "str", "required": True},
    "pkey": {"type": "raw", "no_log": False},
    "nodes": {"type": "raw"},
    "leaving": {"type": "raw"},
    "cleaning": {"type": "raw"},
    "parting": {"type": "raw"},
    "closing": {"type": "bool", "default": False},
    "needs_keys": {"type": "bool", "default": False},
}
OPTIONS = {
    **CONNECTION_OPTIONS,
    **MANAGER_OPTIONS,
    **SITE_OPTIONS,
    "state": {"type": "str", "choices": ["present", "possible", "absent"], "default": "present"},
    "tenant": {"type": "dict", "options": TENANT},
    "prune": {"type": "bool", "default": False},
    "confirm_delete": {"type": "raw"},
}


def manage(params: Object, run: Run, apply: Apply | None = None) -> Object:
    steps = {"present": sync_tenant if params["tenant"] else sync_all, "possible": check_tenant, "absent": remove_all}
    with connect(params, run) as kube:
        # Not kube.before_write itself, which a lock replaces later.
        here = partial(apply_layout, params, before_write=lambda: kube.before_write())
        steps[params["state"]](kube, run, params, apply or here)
    return {}


RULES = {"required_if": [("state", "possible", ["tenant"])]}
OPERATION = Operation(OPTIONS, manage, subject="InfiniBand fabric", rules=RULES)

if __name__ == "__main__":
    OPERATION.main()
