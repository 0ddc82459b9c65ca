#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vcluster_platform_info
short_description: Read the health of vCluster Platform
version_added: 1.0.0
description:
  - Reads the Platform in this cluster, and the licence that role C(vcluster_platform) left for tenants.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.connection
options:
  return_access_key:
    description: Whether RV(licence) includes the access key. Set C(no_log) on the task when it does.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Read the licence, for a cluster elsewhere
  gpufleet.tenancy.vcluster_platform_info:
    return_access_key: true
  register: platform
  no_log: true
"""

RETURN = r"""
healthy:
  description: Whether there is no problem.
  returned: success
  type: bool
problems:
  description: What keeps it from being healthy.
  returned: success
  type: list
  elements: str
licence:
  description: Its C(host), C(project), C(access_key) and, if there is one, C(ca_cert). Empty before the role has run.
  returned: success
  type: dict
"""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._site.platform.steps import problems
from ..module_utils._systems.platform.licence import site_licence

OPTIONS = {**CONNECTION_OPTIONS, "return_access_key": {"type": "bool", "default": False, "no_log": False}}


def read(params: Object, run: Run) -> Object:
    with connect(params, run) as kube:
        found, licence = problems(kube), site_licence(kube)
    if not params["return_access_key"]:
        licence.pop("access_key", None)
    return {"healthy": not found, "problems": found, "licence": licence}


OPERATION = Operation(OPTIONS, read, subject="Cannot read vCluster Platform")

if __name__ == "__main__":
    OPERATION.main()
