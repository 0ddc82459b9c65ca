#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vcluster_tenant_info
short_description: Read the vClusters on a host cluster
version_added: 1.0.0
description:
  - Returns each vCluster's state, versions and endpoint, as the host knows them. It does not contact the clusters.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.connection
options:
  name:
    description: Return only this cluster.
    type: str
  namespace:
    description: Look only in this namespace. With O(name) it is C(tenant-) plus the name by default.
    type: str
  engine:
    description:
      - V(platform) reads the VirtualClusterInstances of O(project) from vCluster Platform's management API. They have
        no C(release_status), C(revision) or C(kubeconfig_secret), and a ready one is issued a new kubeconfig each time.
    type: str
    choices: [helm, platform]
    default: helm
  project:
    description: The Platform's project, for O(engine=platform).
    type: str
  return_kubeconfig:
    description: Whether to return the kubeconfigs themselves. Set C(no_log) on the task when you do.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Read a tenant's kubeconfig
  gpufleet.tenancy.vcluster_tenant_info:
    name: nlp
    return_kubeconfig: true
  register: nlp
  no_log: true
"""

RETURN = r"""
clusters:
  description: The matching clusters.
  returned: success
  type: list
  elements: dict
  contains:
    name: {description: The name., type: str}
    namespace: {description: The host namespace., type: str}
    state: {description: V(present) or V(paused)., type: str}
    rolled_out: {description: Whether all control-plane pods are current and ready., type: bool}
    message: {description: Why not., type: str}
    managed: {description: Whether this collection installed it., type: bool}
    release_status: {description: Helm's status of the release., type: str}
    revision: {description: Helm's revision of the release., type: int}
    chart_version: {description: The vCluster version., type: str}
    kubernetes_version: {description: The Kubernetes version., type: str}
    endpoint: {description: The URL of the API; null before the cluster was first ready., type: str}
    kubeconfig_secret: {description: The Secret that holds the kubeconfig; null likewise., type: str}
    kubeconfig: {description: The kubeconfig as YAML., type: str, returned: when O(return_kubeconfig=true)}
"""

from ..module_utils._core.data import Object
from ..module_utils._core.errors import Failure
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._kube.objects import name_of
from ..module_utils._systems.platform.instance_status import describe_instances
from ..module_utils._systems.vcluster.lifecycle import describe_cluster
from ..module_utils._systems.vcluster.request import default_namespace
from ..module_utils._systems.vcluster.workload import control_planes

OPTIONS = {
    **CONNECTION_OPTIONS,
    "name": {"type": "str"},
    "namespace": {"type": "str"},
    "engine": {"type": "str", "choices": ["helm", "platform"], "default": "helm"},
    "project": {"type": "str"},
    "return_kubeconfig": {"type": "bool", "default": False},
}


def read(params: Object, run: Run) -> Object:
    name = params["name"]
    if bool(params["project"]) != (params["engine"] == "platform"):
        raise Failure("project and engine: platform go together", "set both or neither.")
    with connect(params, run) as kube:
        if params["project"]:
            issue = params["return_kubeconfig"] and not run.check_mode
            return {"clusters": describe_instances(kube, params["project"], name, params["namespace"], issue=issue)}
        found = control_planes(kube, params["namespace"] or (name and default_namespace(name)))
        matching = [workload for workload in found if not name or name_of(workload) == name]
        return {
            "clusters": [describe_cluster(kube, each, with_kubeconfig=params["return_kubeconfig"]) for each in matching]
        }


OPERATION = Operation(OPTIONS, read, subject="Cannot read tenant clusters")

if __name__ == "__main__":
    OPERATION.main()
