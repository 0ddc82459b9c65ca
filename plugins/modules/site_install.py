#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: site_install
short_description: (Internal) Do the work of a role that installs a part of the site
version_added: 2.0.0
description:
  - Checks the role's variables and the cluster, runs the role's Stacks, and waits until the part works.
  - Run:ai needs a local connection, without C(become) or C(async).
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.internal
  - gpufleet.tenancy.connection
  - gpufleet.tenancy.connection.diff
  - gpufleet.tenancy.connection.helm
options:
  part:
    description: What the role installs.
    type: str
    choices: [GPU Operator, KAI Scheduler, Network Operator, NodeWright, vCluster Platform, Identity gateway, "Run:ai"]
    required: true
  variables:
    description: Every variable of the role, by its full name. Its C(state) selects install or removal.
    type: dict
    required: true
  src:
    description: The folder with the role's Stack files.
    type: path
    required: true
"""

EXAMPLES = "\n# Each role that installs a part calls it.\n"

RETURN = ""

from collections.abc import Callable

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._helm.program import HELM_OPTIONS
from ..module_utils._kube.connection import CONNECTION_OPTIONS
from ..module_utils._site.gateway.deploy import install_gateway
from ..module_utils._site.gpu_operator import steps as gpu_operator
from ..module_utils._site.kai_scheduler import steps as kai_scheduler
from ..module_utils._site.network_operator import steps as network_operator
from ..module_utils._site.nodewright import steps as nodewright
from ..module_utils._site.platform import steps as platform
from ..module_utils._site.runai.role import install_runai

PARTS: dict[str, Callable[[Object, Run], Object]] = {
    "GPU Operator": gpu_operator.INSTALLER,
    "KAI Scheduler": kai_scheduler.INSTALLER,
    "Network Operator": network_operator.INSTALLER,
    "NodeWright": nodewright.INSTALLER,
    "vCluster Platform": platform.INSTALLER,
    "Identity gateway": install_gateway,
    "Run:ai": install_runai,
}
OPTIONS = {
    **CONNECTION_OPTIONS,
    **HELM_OPTIONS,
    "part": {"type": "str", "choices": list(PARTS), "required": True},
    "variables": {"type": "dict", "required": True},
    "src": {"type": "path", "required": True},
}
LIBRARIES = ("cryptography", "jmespath", "kubernetes", "requests", "tenacity", "yaml")
OPERATION = Operation(OPTIONS, lambda params, run: PARTS[params["part"]](params, run), "{part}", libraries=LIBRARIES)

if __name__ == "__main__":
    OPERATION.main()
