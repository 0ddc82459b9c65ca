#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: tenant_rotation
short_description: (Internal) Replace a tenant's certificate authority and token keys
version_added: 2.0.0
description:
  - The engine of the playbook C(gpufleet.tenancy.rotate_credentials), for the tenant that C(tenant_name) names.
  - Writes new keys, restarts the control plane, and hands out new kubeconfigs. Each run rotates again, unless it
    finishes one that was interrupted.
  - Restarts the pods of ReplicaSets, StatefulSets and DaemonSets that have a token. Other pods run on.
  - Ends with a backup. If the tenant has backups and that is not possible, the task fails after the rotation.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.internal
  - gpufleet.tenancy.connection
  - gpufleet.tenancy.connection.diff
options:
  inventory:
    description:
      - What the lookup P(gpufleet.tenancy.declared_tenants#lookup) returns.
      - Its C(settings) hold the C(backup_*) variables.
    type: dict
    required: true
"""

EXAMPLES = "\n# Playbook rotate_credentials calls it.\n"

RETURN = r"""
summary:
  description: What was done, and how to log in.
  returned: once the keys are replaced, and in check mode
  type: list
  elements: str
rotation:
  description: The same as data.
  returned: once the keys are replaced, and in check mode
  type: dict
  contains:
    name: {description: The tenant., type: str}
    namespace: {description: Its namespace on the host., type: str}
    kubeconfig_path: {description: The administrator's new kubeconfig; null if no file is kept., type: str}
    kubeconfig_secret: {description: The Secret that has it., type: str}
    login: {description: How its users log in; as M(gpufleet.tenancy.tenant) returns it., type: dict}
    restarted_pods: {description: The pods that were deleted for a new token., type: list, elements: str}
    kept_pods: {description: The pods that run on with a token that no longer works., type: list, elements: str}
    backup: {description: The URL of the backup that has the new keys; null without one., type: str}
"""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._fleet.backup.settings import backup_settings_if_any
from ..module_utils._fleet.declared import DECLARED_OPTIONS, Declared
from ..module_utils._fleet.rotation.tenant import rotate
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect

OPTIONS = {**CONNECTION_OPTIONS, **DECLARED_OPTIONS}


def manage(params: Object, run: Run) -> Object:
    store, declared = backup_settings_if_any(params, run), Declared(params, run)
    with connect(declared.connection, run) as kube:
        return rotate(kube, run, declared, store)


OPERATION = Operation(OPTIONS, manage, subject="Rotation", libraries=("cryptography", "kubernetes", "tenacity", "yaml"))

if __name__ == "__main__":
    OPERATION.main()
