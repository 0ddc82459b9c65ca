#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: standalone_kubeconfig
short_description: (Internal) Save the kubeconfig of vCluster Standalone with a reachable address
version_added: 1.0.0
description:
  - Writes the file with mode 0600, once it has been seen to work. Never replaces or removes another cluster's file.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.internal
  - gpufleet.tenancy.connection.diff
attributes:
  check_mode: {description: Reports the changes and makes none., support: full}
options:
  name:
    description: The cluster's name, which the context takes too.
    type: str
    required: true
  path:
    description: The file.
    type: path
    required: true
  state:
    description: Whether the file should exist.
    type: str
    choices: [present, absent]
    default: present
  endpoint:
    description: The API's address, as C(HOST:PORT). Required for O(state=present).
    type: str
  content:
    description: The text of C(/var/lib/vcluster/kubeconfig.yaml). Required for O(state=present).
    type: str
"""

EXAMPLES = "\n# Role vcluster_standalone calls it.\n"

RETURN = ""

from pathlib import Path

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._site.servers.standalone.kubeconfig import ensure_kubeconfig, remove_kubeconfig

OPTIONS = {
    "name": {"type": "str", "required": True},
    "path": {"type": "path", "required": True},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "endpoint": {"type": "str"},
    "content": {"type": "str", "no_log": True},
}
RULES = {"required_if": [("state", "present", ["endpoint", "content"])]}


def manage(params: Object, run: Run) -> Object:
    path, name = Path(params["path"]), params["name"].strip()
    if params["state"] == "absent":
        remove_kubeconfig(run, path, name)
    else:
        ensure_kubeconfig(run, path, name, params["endpoint"], params["content"])
    return {}


OPERATION = Operation(OPTIONS, manage, subject="Cluster {name}", rules=RULES)

if __name__ == "__main__":
    OPERATION.main()
