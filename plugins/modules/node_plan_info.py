#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_plan_info
short_description: (Internal) Decide what a worker needs to join or leave a cluster
version_added: 1.0.0
description:
  - Compares a server's survey with the cluster, and makes every refusal of the C(private_node) role before any write.
  - Refuses a server that is joined to another cluster or under another name, or that fails the preflight checks.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.internal
  - gpufleet.tenancy.connection
options:
  name:
    description: The Node's name.
    type: str
    required: true
  survey:
    description: From M(gpufleet.tenancy.machine_info).
    type: dict
    required: true
  cluster:
    description:
      - The cluster's name, which the server records at its join. It identifies a cluster that is gone.
      - By default the name of the O(kubeconfig) file without its extension.
    type: str
  state:
    description: Whether the server should be a node of the cluster.
    type: str
    choices: [present, absent]
    default: present
  confirm_delete:
    description: For O(state=absent), the Node's name, or several names with it among them.
    type: raw
  force:
    description: For O(state=absent), go on without a cluster that is gone or unreachable.
    type: bool
    default: false
  labels:
    description: Labels to check, as for M(gpufleet.tenancy.cluster_node).
    type: dict
    default: {}
  taints:
    description: Taints to check, as for M(gpufleet.tenancy.cluster_node).
    type: list
    elements: str
    default: []
  min_disk_gib:
    description: The free space that a new node needs under C(/var/lib).
    type: int
    default: 20
  timeout:
    description: Seconds to wait for a new cluster to publish its CA and its join address.
    type: int
    default: 60
"""

EXAMPLES = "\n# Role private_node calls it.\n"

RETURN = ""

from pathlib import Path

from ansible.module_utils.common.validation import check_type_path

from ..module_utils._core import input as _input
from ..module_utils._core.data import Object
from ..module_utils._core.errors import Failure
from ..module_utils._core.names import check_dns_name, checked_labels
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Deadline, Run
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._site.servers.nodes.node import read_taints
from ..module_utils._site.servers.nodes.plan import Cluster, kubeconfig_ca, plan_join, plan_removal, read_cluster
from ..module_utils._site.servers.nodes.tokens import join_url

OPTIONS = {
    **CONNECTION_OPTIONS,
    "name": {"type": "str", "required": True},
    "survey": {"type": "dict", "required": True},
    "cluster": {"type": "str"},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "confirm_delete": {"type": "raw"},
    "force": {"type": "bool", "default": False},
    "labels": {"type": "dict", "default": {}},
    "taints": {"type": "list", "elements": "str", "default": []},
    "min_disk_gib": {"type": "int", "default": 20},
    "timeout": {"type": "int", "default": 60},
}


def plan(params: Object, run: Run) -> Object:
    name, machine = check_dns_name("the host's name", params["name"], longest=63), params["survey"]
    checked_labels("labels", params["labels"])
    read_taints(params["taints"])
    is_leaving = params["state"] == "absent"
    if is_leaving and name not in _input.names(lambda _, text: text)("confirm_delete", params["confirm_delete"]):
        raise Failure("removal stops its pods and resets it", f"to confirm, add {name} to the confirm_delete variable.")
    cluster = _find_cluster(params, run, may_be_gone=is_leaving and params["force"])
    if is_leaving:
        step = plan_removal(name, machine, cluster)
    else:
        step = plan_join(run, name, machine, cluster, params["min_disk_gib"])
    needs_token = cluster.is_reachable and (step == "join" or (step == "reset" and not machine["has_join_script"]))
    result = {
        "cluster": cluster.name,
        "step": step,
        "reachable": cluster.is_reachable,
        "needs_token": needs_token,
        "join_url": "",
        "ca_cert_content": "",
    }
    if needs_token:
        with connect(params, run) as kube:
            result.update(join_url=join_url(kube, run, Deadline(params["timeout"])), ca_cert_content=cluster.ca)
    return result


def _find_cluster(params: Object, run: Run, *, may_be_gone: bool) -> Cluster:
    source, ca = params["kubeconfig"], ""
    is_path = isinstance(source, str) and "\n" not in source
    name = params["cluster"] or (Path(source).stem if is_path else "unnamed")
    if run.check_mode and params["state"] == "present" and is_path and not Path(check_type_path(source)).exists():
        # A real run may create the cluster first.
        may_be_gone = True
    try:
        with connect(params, run) as kube:
            ca = kubeconfig_ca(kube)
            return read_cluster(kube, run, name, params["name"], Deadline(0 if may_be_gone else params["timeout"]))
    except Failure as failure:
        if may_be_gone:
            run.warn(f"Going on without cluster {name}: {failure}")
            return Cluster(name, ca=ca)
        if params["state"] == "absent":
            raise Failure(f"{failure} If the cluster is gone for good, set private_node_force=true.") from None
        raise


OPERATION = Operation(OPTIONS, plan, subject="Node {name}")

if __name__ == "__main__":
    OPERATION.main()
