#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: tenant_info
short_description: Read the ledger of tenants
version_added: 1.0.0
description:
  - Returns what each tenant holds, and the spec that it was last onboarded with.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.connection
options:
  name:
    description: Return only this tenant.
    type: str
"""

EXAMPLES = r"""
- name: Read all tenants
  gpufleet.tenancy.tenant_info:
  register: ledger
"""

RETURN = r"""
tenants:
  description: The matching tenants, by name.
  returned: success
  type: list
  elements: dict
  contains:
    name: {description: The name., type: str}
    isolation: {description: The isolation., type: str}
    department: {description: The department., type: str}
    gpus: {description: The GPUs that it holds a guarantee for., type: float}
    node_pools: {description: Those GPUs by node pool; empty if it has only the default one., type: dict}
    nodes: {description: The nodes that it holds., type: list, elements: str}
    pkey: {description: Its InfiniBand partition; null without one., type: str}
    closing: {description: Whether its offboarding has begun., type: bool}
    state: {description: V(paused) if C(tenant_state) has paused it; otherwise V(present)., type: str}
    runai: {description: V(dedicated) or V(central) for a tenant with Run:ai; otherwise null., type: str}
    origin: {description: V(inventory) or V(survey)., type: str}
    variables: {description: Its last spec as role variables; what may be secret is hidden., type: dict}
"""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._fleet.describe import describe_tenants
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect

OPTIONS = {**CONNECTION_OPTIONS, "name": {"type": "str"}}


def read(params: Object, run: Run) -> Object:
    with connect(params, run) as kube:
        return {"tenants": describe_tenants(kube, run, params["name"])}


OPERATION = Operation(OPTIONS, read, subject="Cannot read tenants")

if __name__ == "__main__":
    OPERATION.main()
