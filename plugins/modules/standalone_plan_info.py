#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: standalone_plan_info
short_description: (Internal) Decide what each control-plane node of vCluster Standalone needs
version_added: 1.0.0
description:
  - Checks the settings and surveys of the C(vcluster_standalone) role, and makes its refusals before any write.
  - The options follow that role's variables. The result holds all of O(config), so set C(no_log) if that has secrets.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.internal
attributes:
  check_mode: {description: Changes nothing in any mode., support: full}
options:
  name:
    description: The cluster's name.
    type: str
    required: true
  machine:
    description: The key in O(machines) to plan for.
    type: str
    required: true
  machines:
    description:
      - Every control-plane node by name, in order. Each has its C(address), its C(survey) from
        M(gpufleet.tenancy.machine_info), and C(advertise) if vCluster is to advertise that address.
    type: dict
    required: true
  kubeconfig_path:
    description: Where the kubeconfig will be written.
    type: path
    required: true
  state:
    description: Whether the cluster should exist.
    type: str
    choices: [present, absent]
    default: present
  version: {description: "vCluster's version.", type: str, default: ""}
  kubernetes_version: {description: "The version of Kubernetes.", type: str, default: ""}
  pod_cidr: {description: "The pods' network.", type: str, default: ""}
  service_cidr: {description: "The Services' network.", type: str, default: ""}
  release_url: {description: "Where vCluster's releases are.", type: str, default: ""}
  endpoint: {description: "Where workers and clients find the API.", type: str, default: ""}
  abandon_endpoints:
    description: Earlier endpoints that no node calls any more.
    type: list
    elements: str
    default: []
  image_registry: {description: "A registry that mirrors all images.", type: str, default: ""}
  confirm_delete: {description: "For O(state=absent), the cluster's name.", type: str, default: ""}
  config: {description: "More of C(vcluster.yaml).", type: raw}
  cni_values: {description: "More values for Calico's chart.", type: raw}
  installer: {description: "The installer's C(sha256), and its C(url) or C(src).", type: raw}
  binary: {description: "The same for the binary.", type: raw}
  bundle: {description: "The same for a Kubernetes bundle.", type: raw}
  labels: {description: Labels to check., type: dict, default: {}}
  taints: {description: Taints to check., type: list, elements: str, default: []}
  upgrade: {description: Allow a change of version., type: bool, default: false}
  gangs: {description: Whether to serve MutatingAdmissionPolicy; blank for only on a new cluster., type: raw}
  min_disk_gib: {description: The free space that a new node needs., type: int, default: 20}
  platform:
    description: An outside vCluster Platform, for the licence.
    type: dict
    suboptions:
      host: {description: Its address., type: str}
      access_key: {description: An access key., type: str}
      project: {description: The project that the cluster joins., type: str, default: default}
"""

EXAMPLES = "\n# Role vcluster_standalone calls it.\n"

RETURN = ""

from ..module_utils._core.data import Object
from ..module_utils._core.names import checked_labels
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._site.servers.nodes.node import read_taints
from ..module_utils._site.servers.standalone.plan import check_reset, plan_install
from ..module_utils._systems.machine.licence import PLATFORM_OPTION

OPTIONS = {
    "name": {"type": "str", "required": True},
    "machine": {"type": "str", "required": True},
    "machines": {"type": "dict", "required": True},
    "kubeconfig_path": {"type": "path", "required": True},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "version": {"type": "str", "default": ""},
    "kubernetes_version": {"type": "str", "default": ""},
    "pod_cidr": {"type": "str", "default": ""},
    "service_cidr": {"type": "str", "default": ""},
    "release_url": {"type": "str", "default": ""},
    "endpoint": {"type": "str", "default": ""},
    "abandon_endpoints": {"type": "list", "elements": "str", "default": []},
    "image_registry": {"type": "str", "default": ""},
    "confirm_delete": {"type": "str", "default": ""},
    "config": {"type": "raw"},
    "cni_values": {"type": "raw"},
    "installer": {"type": "raw"},
    "binary": {"type": "raw"},
    "bundle": {"type": "raw"},
    "labels": {"type": "dict", "default": {}},
    "taints": {"type": "list", "elements": "str", "default": []},
    "upgrade": {"type": "bool", "default": False},
    "gangs": {"type": "raw"},
    "min_disk_gib": {"type": "int", "default": 20},
    "platform": PLATFORM_OPTION,
}


def plan(params: Object, run: Run) -> Object:
    if params["state"] == "absent":
        check_reset(params)
        return {}
    checked_labels("labels", params["labels"])
    read_taints(params["taints"])
    return plan_install(params, run)


OPERATION = Operation(OPTIONS, plan, subject="Cluster {name}", libraries=("yaml",))

if __name__ == "__main__":
    OPERATION.main()
