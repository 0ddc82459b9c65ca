#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: standalone_host
short_description: (Internal) Install, reconfigure or reset a control-plane node of vCluster Standalone
version_added: 1.0.0
description:
  - Runs on the server, as root, and carries out its part of M(gpufleet.tenancy.standalone_plan_info).
  - A working node restarts only while the others are ready. If new settings fail, it gets its old ones back.
  - Lifts containerd's memlock limit for RDMA. It restarts a running containerd once, if that stops no container.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.internal
  - gpufleet.tenancy.connection.diff
attributes:
  check_mode: {description: Reports the changes and makes none., support: full}
options:
  state:
    description:
      - V(prepared) verifies the files, raises the inotify limits and starts a stopped service, on all nodes at once.
      - V(present) follows it, on one node at a time. V(absent) destroys the node's data.
    type: str
    choices: [prepared, present, absent]
    default: present
  node:
    description: From M(gpufleet.tenancy.standalone_plan_info). Required unless O(state=absent).
    type: dict
  download_ca_cert_content:
    description: PEM certificates to trust for downloads, besides the system's.
    type: str
    default: ""
  join_url:
    description: For a node that joins, from M(gpufleet.tenancy.node_token).
    type: str
    default: ""
  token:
    description: For a node that joins, a control-plane token.
    type: str
  platform:
    description: An outside vCluster Platform, for the licence.
    type: dict
    suboptions:
      host: {description: Its address., type: str}
      access_key: {description: An access key., type: str}
      project: {description: The project that the cluster joins., type: str, default: default}
  timeout:
    description: Seconds to wait in all.
    type: int
    default: 600
"""

EXAMPLES = "\n# Role vcluster_standalone calls it.\n"

RETURN = ""

from ..module_utils._core.data import Object
from ..module_utils._core.run import Deadline, Run
from ..module_utils._systems.machine.control_plane import Node, ensure_installed, ensure_prepared, ensure_reset
from ..module_utils._systems.machine.files import exclusively
from ..module_utils._systems.machine.licence import PLATFORM_OPTION, read_platform
from ..module_utils._systems.machine.operation import MachineOperation

OPTIONS = {
    "state": {"type": "str", "choices": ["prepared", "present", "absent"], "default": "present"},
    "node": {"type": "dict"},
    "download_ca_cert_content": {"type": "str", "default": ""},
    "join_url": {"type": "str", "default": ""},
    "token": {"type": "str", "no_log": True},
    "platform": PLATFORM_OPTION,
    "timeout": {"type": "int", "default": 600},
}
RULES = {"required_if": [("state", "prepared", ["node"]), ("state", "present", ["node"])]}


def manage(params: Object, run: Run) -> Object:
    deadline, token = Deadline(params["timeout"]), params["token"] or ""
    with exclusively(run):
        if params["state"] == "absent":
            ensure_reset(run, deadline)
            return {}
        node = Node(**params["node"], platform=read_platform(params["platform"]))
        run.conceal(token.partition(".")[2], node.platform.get("access_key"))
        if params["state"] == "prepared":
            ensure_prepared(run, node, params["download_ca_cert_content"], deadline)
        else:
            ensure_installed(run, node, params["join_url"], token, deadline)
    return {}


OPERATION = MachineOperation(OPTIONS, manage, subject="Control plane", rules=RULES)

if __name__ == "__main__":
    OPERATION.main()
