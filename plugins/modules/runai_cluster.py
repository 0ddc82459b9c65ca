#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: runai_cluster
short_description: Register a cluster with an NVIDIA Run:ai control plane
version_added: 1.0.0
description:
  - Finds or creates the cluster, and can wait until it connects. From Run:ai 2 it fetches the client secret, once.
    Run:ai 3 has a short-lived token in its place; see O(return_bootstrap_token).
  - Keeps the UUID and the client secret in a Secret in namespace C(gpufleet-system) of the Kubernetes cluster that the
    connection options name, normally the host. That Secret is the only proof of ownership. Another's cluster of the
    same name is never adopted or deleted.
  - The cluster is created under a random name that is stored first, and then renamed. So a lost reply or a killed run
    makes no duplicate, and the next run finishes the job.
  - Deletion is forced, takes the cluster's departments and projects with it, and fails unless the control plane then
    stops listing the cluster.
  - Refuses to delete a cluster whose projects have workloads or data volumes, unless O(confirm_delete) names it.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.runai
  - gpufleet.tenancy.connection
  - gpufleet.tenancy.connection.diff
options:
  name:
    description: The cluster's name in Run:ai, of lower-case letters, digits and hyphens.
    type: str
    required: true
  state:
    description: Whether the registration should exist.
    type: str
    choices: [present, absent]
    default: present
  confirm_delete:
    description:
      - The cluster's name again, to delete it although its projects are in use.
      - If the cluster is connected, their workloads and data volumes are deleted first. Run:ai cannot reach those of
        a cluster that is not.
    type: str
  domain:
    description: The cluster's own URL. Run:ai cannot change it later, so another one is refused.
    type: str
  version:
    description: The version of Run:ai that the cluster will run. A control plane of version 3 needs one such as V(3.0).
    type: str
    default: "2.26"
  record:
    description:
      - The name of the Secret, by default C(runai-cluster-NAME).
      - Set it to register the same name with a second control plane.
    type: str
  wait:
    description: Whether to wait until the cluster is connected, which it is once its components are installed.
    type: bool
    default: false
  return_client_secret:
    description: Whether to return RV(client_secret). Set C(no_log) on such a task.
    type: bool
    default: false
  return_bootstrap_token:
    description:
      - Whether to have Run:ai 3 issue RV(bootstrap_token). Set C(no_log) on such a task.
      - Each run gets a new one, which does not count as a change.
    type: bool
    default: false
    version_added: 2.0.0
"""

EXAMPLES = r"""
- name: Register a cluster
  gpufleet.tenancy.runai_cluster:
    runai_url: https://runai.example.com
    runai_username: admin@example.com
    runai_password: "{{ vault_runai_password }}"
    name: edge

- name: Deregister it, with the login in RUNAI_* variables
  gpufleet.tenancy.runai_cluster:
    name: edge
    state: absent
"""

RETURN = r"""
cluster:
  description: The cluster, with the fields of RV(gpufleet.tenancy.runai_cluster_info#module:clusters).
  returned: when O(state=present)
  type: dict
record:
  description: The name of the Secret, which has the keys C(url), C(uuid) and C(client_secret).
  returned: when O(state=present)
  type: str
chart_repository:
  description: The Helm repository that the control plane names for the cluster's chart. Empty with Run:ai 3.
  returned: when O(state=present)
  type: str
client_secret:
  description: The chart's value C(controlPlane.clientSecret). Empty with Run:ai 3, and in check mode for a new cluster.
  returned: when O(state=present) and O(return_client_secret=true)
  type: str
bootstrap_token:
  description: The chart's value C(controlPlane.bootstrapToken), which lasts two hours. Empty in check mode.
  returned: when O(state=present) and O(return_bootstrap_token=true)
  type: str
  version_added: 2.0.0
"""

from ..module_utils._core.data import Object
from ..module_utils._core.errors import Failure
from ..module_utils._core.names import check_dns_name
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Deadline, Run
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._kube.lock import rehearse_then_apply
from ..module_utils._systems.runai.client import log_in
from ..module_utils._systems.runai.clusters import deregister, new_bootstrap_token, register, wait_connected
from ..module_utils._systems.runai.declared import read_name
from ..module_utils._systems.runai.options import LIBRARIES, LOGIN_OPTIONS
from ..module_utils._systems.runai.record import Record, default_name
from ..module_utils._systems.runai.tasks import CONFIRM_OPTION, STATE_OPTION, empty_cluster
from ..module_utils._systems.runai.versions import LICENSED, OPEN_SOURCE, is_open_source

OPTIONS = {
    **CONNECTION_OPTIONS,
    **LOGIN_OPTIONS,
    **STATE_OPTION,
    **CONFIRM_OPTION,
    "name": {"type": "str", "required": True},
    "domain": {"type": "str"},
    "version": {"type": "str", "default": LICENSED},
    "record": {"type": "str"},
    "wait": {"type": "bool", "default": False},
    "return_client_secret": {"type": "bool", "default": False},
    "return_bootstrap_token": {"type": "bool", "default": False},
}


def manage(params: Object, run: Run) -> Object:
    name = read_name("name", params["name"])
    domain, version, secret_name = ((params[key] or "").strip() for key in ("domain", "version", "record"))
    secret_name = check_dns_name("record", secret_name or default_name(name))
    version = version.removeprefix("v") or LICENSED
    if params["return_bootstrap_token"] and not is_open_source(version):
        raise Failure(f"Run:ai {version} has no bootstrap token", f'set version to "{OPEN_SOURCE}" for Run:ai 3.')
    with log_in(params, run) as api, connect(params, run) as kube:

        def steps(run: Run) -> Object:
            record = Record(kube, run, secret_name)
            if params["state"] == "absent":
                empty_cluster(api, run, record.uuid, params)
                deregister(api, run, record, name)
                return {}
            registration = register(api, run, record, name, domain, version)
            if domain and (held := registration.cluster["domain"]) not in ("", domain):
                raise Failure(f"it has the domain {held}, which Run:ai cannot change", "keep it, or register it anew.")
            result = {"cluster": registration.cluster, "record": secret_name}
            secret = {"client_secret": registration.client_secret} if params["return_client_secret"] else {}
            return {**result, "chart_repository": record.chart_repository, **secret}

        result = rehearse_then_apply(kube, run, secret_name, Deadline(params["timeout"]), steps)
        if result and params["return_bootstrap_token"]:
            uuid = result["cluster"]["uuid"]
            result["bootstrap_token"] = "" if run.check_mode else new_bootstrap_token(api, run, uuid, version)
        if result and params["wait"]:
            result["cluster"].update(wait_connected(api, run, result["cluster"]["uuid"]))
        return result


OPERATION = Operation(
    OPTIONS, manage, subject="Run:ai cluster {name}", libraries=("kubernetes", "tenacity", *LIBRARIES)
)

if __name__ == "__main__":
    OPERATION.main()
