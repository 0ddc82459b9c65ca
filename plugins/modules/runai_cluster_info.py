#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: runai_cluster_info
short_description: Read the clusters of an NVIDIA Run:ai control plane
version_added: 1.0.0
description:
  - Returns registered clusters and whether they are connected. It never asks for a client secret.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.runai
options:
  name:
    description: Return only the clusters with this name or UUID.
    type: str
"""

EXAMPLES = r"""
- name: Read every registered cluster
  gpufleet.tenancy.runai_cluster_info:
  register: registered
"""

RETURN = r"""
clusters:
  description: The matching clusters, by name.
  returned: success
  type: list
  elements: dict
  contains:
    name: {description: The name., type: str}
    uuid: {description: The chart's value C(cluster.uid)., type: str}
    domain: {description: The cluster's own URL., type: str}
    version: {description: Its version of Run:ai., type: str}
    state:
      description: V(WaitingToConnect), V(Connected), V(Disconnected), V(MissingPrerequisites), V(ServiceIssues) or
        V(Unknown).
      type: str
    last_seen: {description: When it last reported; empty if never., type: str}
    deleting: {description: Whether its deletion has been asked for., type: bool}
"""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._systems.runai.client import log_in
from ..module_utils._systems.runai.clusters import list_clusters
from ..module_utils._systems.runai.options import LIBRARIES, LOGIN_OPTIONS

OPTIONS = {**LOGIN_OPTIONS, "name": {"type": "str"}}


def read(params: Object, run: Run) -> Object:
    name = (params["name"] or "").strip()
    with log_in(params, run) as api:
        return {"clusters": [each for each in list_clusters(api) if name in ("", each["name"], each["uuid"])]}


OPERATION = Operation(OPTIONS, read, subject="Cannot read Run:ai clusters", libraries=LIBRARIES)

if __name__ == "__main__":
    OPERATION.main()
