#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: ib_partition_info
short_description: Read InfiniBand partitions and ports
version_added: 1.0.0
description:
  - Reads the partitions and the hosts' ports from UFM or OpenSM. It fails if the manager does not answer.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.fabric
  - gpufleet.tenancy.fabric.rest
  - gpufleet.tenancy.fabric.check
options:
  pkey:
    description: Only this partition.
    type: raw
  wait:
    description: Whether to wait up to O(timeout) seconds until the manager answers and sees a host, as after a restart.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Read the fabric
  gpufleet.tenancy.ib_partition_info:
    ufm_url: https://ufm.example.com
    ufm_token: "{{ vault_ufm_token }}"
  register: fabric
"""

RETURN = r"""
partitions:
  description: The partitions that have members, except the default one.
  returned: success
  type: list
  elements: dict
  contains:
    pkey:
      description: The PKey, as in V(0x10).
      type: str
    members:
      description: Each port's C(guid), C(membership) and C(index0).
      type: list
      elements: dict
    groups:
      description: OpenSM's words for many ports, such as V(ALL), with their membership, if the partition has any.
      type: dict
    ip_over_ib:
      description: Whether it carries IP.
      type: bool
    mtu_limit:
      description: The MTU in KiB, if set.
      type: int
    service_level:
      description: The service level, if set.
      type: int
    rate_limit:
      description: The rate in Gb/s, if set.
      type: float
default_membership:
  description: V(limited), V(full) or V(unknown). Partitions isolate only if it is V(limited).
  returned: success
  type: str
hosts:
  description: The port GUIDs on the fabric, by the name that their host gives itself.
  returned: success
  type: dict
"""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._systems.infiniband.base.guids import format_guid
from ..module_utils._systems.infiniband.base.pkeys import parse_pkey
from ..module_utils._systems.infiniband.manager import MANAGER_OPTIONS, open_manager, wait_for_manager

OPTIONS = {**MANAGER_OPTIONS, "pkey": {"type": "raw", "no_log": False}, "wait": {"type": "bool", "default": False}}


def read(params: Object, run: Run) -> Object:
    only = None if params["pkey"] is None else parse_pkey("pkey", params["pkey"])
    if params["wait"]:
        wait_for_manager(params, run)
    hosts: dict[str, list[str]] = {}
    with open_manager(params, run) as manager:
        for guid, port in sorted(manager.ports().items()):
            if port.host:
                hosts.setdefault(port.host, []).append(format_guid(guid))
        found = [each.describe() for pkey, each in sorted(manager.partitions().items()) if only in (None, pkey)]
        return {"partitions": found, "default_membership": manager.default_membership(), "hosts": hosts}


OPERATION = Operation(OPTIONS, read, subject="InfiniBand fabric", libraries=())

if __name__ == "__main__":
    OPERATION.main()
