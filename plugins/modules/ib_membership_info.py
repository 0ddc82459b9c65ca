#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: ib_membership_info
short_description: (Internal) Read where the ledger says that InfiniBand ports belong
version_added: 1.0.0
description:
  - Reads the stored GUIDs and the ledger from the host cluster. It does not call the fabric's manager.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.internal
  - gpufleet.tenancy.connection
  - gpufleet.tenancy.fabric.site
"""

EXAMPLES = "\n# Role ib_fabric calls it.\n"

RETURN = ""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._site.partitions.membership import SITE_OPTIONS, read_fleet, tenants_needing_keys
from ..module_utils._state.ports import Store
from ..module_utils._systems.infiniband.base.guids import format_guids


def read(params: Object, run: Run) -> Object:
    with connect(params, run) as kube:
        fleet = read_fleet(kube, run, params, Store(kube, run).facts)
        needing_keys = tenants_needing_keys(kube, fleet.claims)
    return {
        "needing_keys": needing_keys,
        "node_guids": {node: format_guids(guids) for node, guids in fleet.facts.node_guids.items()},
        "partitions": {hex(pkey): format_guids(guids) for pkey, guids in fleet.members().items()},
    }


OPERATION = Operation({**CONNECTION_OPTIONS, **SITE_OPTIONS}, read, subject="InfiniBand fabric")

if __name__ == "__main__":
    OPERATION.main()
