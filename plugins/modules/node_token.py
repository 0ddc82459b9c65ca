#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_token
short_description: (Internal) Create or revoke a token with which a node joins a vCluster
version_added: 1.0.0
description:
  - Writes the Secret that C(vcluster token create) would. The caller makes up the token, so no result holds it.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.internal
  - gpufleet.tenancy.connection
  - gpufleet.tenancy.connection.diff
options:
  token:
    description: Six and sixteen random lower-case letters or digits, with a dot between them.
    type: str
    required: true
  state:
    description: Whether the cluster should accept the token.
    type: str
    choices: [present, absent]
    default: present
  node_type:
    description: What a holder joins as.
    type: str
    choices: [worker, control-plane]
    default: worker
  ttl:
    description: How long a new token lasts; at most a day.
    type: int
    default: 900
"""

EXAMPLES = "\n# Roles private_node and vcluster_standalone call it.\n"

RETURN = ""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Deadline, Run
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._site.servers.nodes.tokens import ensure_token, join_url, revoke_token

OPTIONS = {
    **CONNECTION_OPTIONS,
    "token": {"type": "str", "required": True, "no_log": True},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "node_type": {"type": "str", "choices": ["worker", "control-plane"], "default": "worker"},
    "ttl": {"type": "int", "default": 900},
}
ADDRESS_SECONDS = 60


def manage(params: Object, run: Run) -> Object:
    with connect(params, run) as kube:
        if params["state"] == "absent":
            revoke_token(kube, run, params["token"])
            return {}
        url = join_url(kube, run, Deadline(ADDRESS_SECONDS))
        ensure_token(kube, run, params["token"], params["node_type"], params["ttl"])
        return {"join_url": url}


OPERATION = Operation(OPTIONS, manage, subject="Join token")

if __name__ == "__main__":
    OPERATION.main()
