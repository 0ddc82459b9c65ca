#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: ib_partition
short_description: Manage an InfiniBand partition
version_added: 1.0.0
description:
  - Sets a partition's ports and attributes through UFM's REST API, or in OpenSM's C(partitions.conf).
  - Ports leave before others join, and the result is read back, from UFM or from the ports themselves.
  - Refuses, before any write, the default partition, a port that is not on the fabric, and a port that is in another
    partition.
  - Use it for the site's own partitions. Role C(ib_fabric) keeps those of tenants and of the pool.
notes:
  - With OpenSM, nothing is changed while C(partitions.conf) is broken, has a rule without a PKey other than C(Default),
    or is missing although ports have partitions.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.fabric
  - gpufleet.tenancy.fabric.rest
  - gpufleet.tenancy.fabric.check
  - gpufleet.tenancy.connection.diff
options:
  pkey:
    description: The PKey, from V(0x1) to V(0x7ffe), in hexadecimal or decimal. V(0x8010) means V(0x10).
    type: raw
    required: true
  state:
    description: Whether the partition should exist.
    type: str
    choices: [present, absent]
    default: present
  guids:
    description:
      - Port GUIDs, with or without C(0x) and colons. Quote them.
      - At most 32,768.
    type: raw
  hosts:
    description:
      - Host names, each standing for all that host's ports. A missing or ambiguous one is refused.
      - So is a change that would drop a member that is down, since no name tells whose it is.
      - A host's root user chooses the name that the fabric sees, so give O(guids) wherever tenants have root.
    type: raw
  append:
    description: Whether to keep members that are not listed.
    type: bool
    default: false
  membership:
    description: What the listed ports are. Two limited members cannot reach each other.
    type: str
    choices: [full, limited]
    default: full
  index0:
    description: Whether the listed ports use this partition by default. They do, unless it is in O(shared_pkeys).
    type: bool
  ip_over_ib:
    description: Whether the partition carries IP. A new one does, and an existing one keeps its setting.
    type: bool
  mtu_limit:
    description: The MTU in KiB. OpenSM applies it to the IPoIB group.
    type: int
    choices: [2, 4]
  service_level:
    description: The service level, from 0 to 15. OpenSM needs C(qos TRUE) for it.
    type: int
  rate_limit:
    description: The rate in Gb/s, as in V(2.5) or V(100). OpenSM applies it to the IPoIB group.
    type: float
  take_from:
    description: PKeys that the listed ports may be in now, and leave first.
    type: raw
  shared_pkeys:
    description: PKeys that are shared on purpose, so that a port may be in them besides its own. It may have O(pkey).
    type: raw
  prune_range:
    description: A range, as in V(0x100-0x1ff), in which partitions that no option names are removed.
    type: raw
  keep_pkeys:
    description: PKeys that O(prune_range) spares.
    type: raw
"""

EXAMPLES = r"""
- name: Give two ports a partition
  gpufleet.tenancy.ib_partition:
    pkey: "0x10"
    guids: ["0x0002c90300a1b2c3", "0002:c903:00a1:b2d3"]
    ufm_url: https://ufm.example.com
    ufm_token: "{{ vault_ufm_token }}"

- name: Let a host reach the storage, but not its other clients
  gpufleet.tenancy.ib_partition:
    backend: opensm
    pkey: "0x20"
    shared_pkeys: ["0x20"]
    hosts: [gpu-01]
    membership: limited
    append: true
  become: true
"""

RETURN = r"""
partition:
  description: The partition, with the fields of RV(gpufleet.tenancy.ib_partition_info#module:partitions).
  returned: when O(state=present)
  type: dict
others:
  description: The PKeys of the other partitions, which were left in place.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._systems.infiniband.layout import ensure_layout
from ..module_utils._systems.infiniband.manager import MANAGER_OPTIONS, open_manager
from ..module_utils._systems.infiniband.request import partition_layout

PKEYS = {"type": "raw", "no_log": False}
OPTIONS = {
    **MANAGER_OPTIONS,
    "pkey": {**PKEYS, "required": True},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "guids": {"type": "raw"},
    "hosts": {"type": "raw"},
    "append": {"type": "bool", "default": False},
    "membership": {"type": "str", "choices": ["full", "limited"], "default": "full"},
    "index0": {"type": "bool"},
    "ip_over_ib": {"type": "bool"},
    "mtu_limit": {"type": "int", "choices": [2, 4]},
    "service_level": {"type": "int"},
    "rate_limit": {"type": "float"},
    "take_from": PKEYS,
    "shared_pkeys": PKEYS,
    "prune_range": PKEYS,
    "keep_pkeys": PKEYS,
}


def manage(params: Object, run: Run) -> Object:
    with open_manager(params, run) as manager:
        layout = partition_layout(params, manager)
        partitions = dict(ensure_layout(manager, run, layout))
    partition = partitions.pop(layout.wanted[0].pkey, None)
    others = [hex(pkey) for pkey in sorted(partitions)]
    return {"others": others, **({"partition": partition.describe()} if partition else {})}


OPERATION = Operation(OPTIONS, manage, subject="Partition {pkey}", libraries=())

if __name__ == "__main__":
    OPERATION.main()
