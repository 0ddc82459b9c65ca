#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_host
short_description: (Internal) Join a server to a vCluster, or reset it
version_added: 1.0.0
description:
  - Runs on the server, as root. Fetches the cluster's join script over verified TLS and runs it, unless it is joined.
  - Raises the inotify limits, and starts a stopped kubelet. The script is kept, so that a reset needs no cluster.
  - Lifts containerd's memlock limit for RDMA. It restarts a running containerd once, if that stops no container.
  - Does not ask which cluster the server belongs to. Run M(gpufleet.tenancy.node_plan_info) first.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.internal
  - gpufleet.tenancy.connection.diff
attributes:
  check_mode: {description: Reports the changes and makes none., support: full}
options:
  name:
    description: The Node's name.
    type: str
    required: true
  cluster:
    description: The cluster's name, for the server's record.
    type: str
    required: true
  state:
    description: Whether the server should be joined.
    type: str
    choices: [present, absent]
    default: present
  join_url:
    description: From M(gpufleet.tenancy.node_plan_info).
    type: str
    default: ""
  ca_cert_content:
    description: PEM certificates to trust for that address, besides the system's.
    type: str
    default: ""
  token:
    description: A token that M(gpufleet.tenancy.node_token) has created.
    type: str
  register_again:
    description: Restart the kubelet, so that it creates a Node that was deleted.
    type: bool
    default: false
  join_flags:
    description: More arguments for the join script.
    type: list
    elements: str
    default: []
  timeout:
    description: Seconds to wait in all.
    type: int
    default: 600
"""

EXAMPLES = "\n# Role private_node calls it.\n"

RETURN = ""

from ..module_utils._core.data import Object
from ..module_utils._core.run import Deadline, Run
from ..module_utils._systems.machine.files import exclusively
from ..module_utils._systems.machine.operation import MachineOperation
from ..module_utils._systems.machine.worker import Invitation, ensure_joined, ensure_reset, read_flags, register_again

OPTIONS = {
    "name": {"type": "str", "required": True},
    "cluster": {"type": "str", "required": True},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "join_url": {"type": "str", "default": ""},
    "ca_cert_content": {"type": "str", "default": ""},
    "token": {"type": "str", "no_log": True},
    "register_again": {"type": "bool", "default": False},
    "join_flags": {"type": "list", "elements": "str", "default": []},
    "timeout": {"type": "int", "default": 600},
}


def manage(params: Object, run: Run) -> Object:
    invitation, deadline = (
        Invitation(params["join_url"], params["ca_cert_content"], params["token"] or ""),
        Deadline(params["timeout"]),
    )
    run.conceal(invitation.token.partition(".")[2])
    with exclusively(run):
        if params["state"] == "absent":
            ensure_reset(run, params["name"], params["cluster"], invitation, deadline)
        else:
            ensure_joined(
                run, params["name"], params["cluster"], invitation, read_flags(params["join_flags"]), deadline
            )
            if params["register_again"]:
                register_again(run)
    return {}


OPERATION = MachineOperation(OPTIONS, manage, subject="Machine {name}")

if __name__ == "__main__":
    OPERATION.main()
