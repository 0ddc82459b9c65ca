#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: host_cluster_info
short_description: (Internal) Tell which cluster a connection leads to
version_added: 2.0.0
description:
  - Reads the cluster's ID, which is the UID of its namespace C(kube-system) and the value for C(site_cluster_id).
  - Without O(cluster_id) and O(kubeconfig), it fails if the environment names a tenant's kubeconfig.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.internal
  - gpufleet.tenancy.connection
options:
  cluster_id:
    description: Fail unless the cluster has this ID.
    type: str
  may_be_down:
    description: Succeed without a result if the cluster does not answer, for a play that may be its repair.
    type: bool
    default: false
"""

EXAMPLES = "\n# Each playbook calls it.\n"

RETURN = ""

from ..module_utils._core.data import Object
from ..module_utils._core.input import is_blank
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._kube.api_error import ApiError
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._kube.identity import check_is_no_tenant, check_pin, cluster_id, host_line

OPTIONS = {**CONNECTION_OPTIONS, "cluster_id": {"type": "str"}, "may_be_down": {"type": "bool", "default": False}}


def read(params: Object, run: Run) -> Object:
    with connect(params, run) as kube:
        if params["may_be_down"]:
            try:
                kube.request("GET", "/version", retry=False)
            except ApiError:
                return {}
        if is_blank(params["cluster_id"]) and not params["kubeconfig"]:
            check_is_no_tenant(kube)
        check_pin(kube, params["cluster_id"])
        return {"server": kube.configuration.host, "cluster_id": cluster_id(kube), "summary": host_line(kube)}


OPERATION = Operation(OPTIONS, read, subject="Host cluster")

if __name__ == "__main__":
    OPERATION.main()
