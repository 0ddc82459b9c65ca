#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: tenant_upgrade
short_description: (Internal) Upgrade tenants' clusters, a canary first and then in growing batches
version_added: 1.0.0
description:
  - The engine of the playbook C(gpufleet.tenancy.upgrade_tenants).
  - Takes each tenant of the ledger to its C(tenant_chart_version) and C(tenant_kubernetes_version), and changes
    nothing else. A paused tenant stays as it is.
  - Each tenant first gets a snapshot, where its store supports that. Without C(upgrade_snapshot_url) it goes to the
    control plane's own volume, which keeps the last two.
  - A downgrade, a jump over a minor version, or a snapshot that the upgrade would destroy, for any tenant, is refused
    before the first write.
notes:
  - Set the C(upgrade_*) variables for the group C(tenants) or C(all), or as extra variables.
  - C(upgrade_canaries) lists the first batch, which is by default the tenant with the least to lose. Canaries with
    nothing to upgrade must be healthy. If that is all of them, the default one joins them.
  - C(upgrade_max_batch) is the size to which batches grow. It is 8 by default, and at most 64. A batch's tenants are
    upgraded at the same time.
  - C(upgrade_failure_budget) is how many tenants after the canaries may fail before the rollout stops, as a number or
    a share such as V(10%). It is 0 by default. A failure within the budget still fails the run.
  - C(upgrade_soak_seconds) is how long a new control plane must run without a restart, 30 by default.
    C(tenant_timeout) bounds the other waits.
  - C(upgrade_skip) lists tenants to leave out, and C(upgrade_without_snapshot) those to upgrade without a snapshot.
  - C(upgrade_snapshot_url) is V(s3://BUCKET/FOLDER), V(oci://REGISTRY/FOLDER), or V(container:///FOLDER) on a
    persistent volume of the control plane. A snapshot there is C(FOLDER/NAME-DATE-TIME.tar.gz), or in a registry
    C(FOLDER/NAME:DATE-TIME).
  - For S3, C(upgrade_snapshot_options) takes C(access_key_id), C(secret_access_key), C(session_token), C(region),
    C(url), C(force_path_style), C(ca_cert), C(kms_key_id) and C(server_side_encryption). With C(url), the region is
    V(us-east-1) by default. For a registry it takes C(username) and C(password).
  - Default snapshots are in C(/data/upgrade-snapshots), and the annotation C(gpufleet.io/snapshots) on the tenant's
    namespace lists their times. Older ones are deleted only after an upgrade has passed its health check.
  - With several replicas, a snapshot on a volume goes to the replica that leads. A restore reads only the first
    replica's volume, so copy the file there first.
  - Until a tenant passes its health check, the annotation C(gpufleet.io/upgrade) has its last good versions and its
    snapshot's URL. A run that tries again keeps that snapshot.
  - A tenant that a survey made gets the versions of the group C(tenants). One that came from another inventory is
    left out, with a warning.
  - An exceeded quota that would keep a new control plane out is refused before the first write. If this machine
    cannot reach a tenant's API, a warning says that its Deployments are not checked.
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
      - Its C(settings) hold the C(upgrade_*) variables. An unknown one is refused.
    type: dict
    required: true
  limit:
    description: Leave all other tenants out.
    type: list
    elements: str
"""

EXAMPLES = "\n# Playbook upgrade_tenants calls it.\n"

RETURN = r"""
summary:
  description: A line for each tenant of the batches.
  returned: unless the run is refused
  type: list
  elements: str
upgrade:
  description: What was planned, and how it went.
  returned: unless the run is refused
  type: dict
  contains:
    batches: {description: Lists of tenants; the canaries first., type: list, elements: list}
    tenants:
      description:
        - By name, the C(status), the versions C(from) and C(to), the URL of the C(snapshot), and a C(message).
        - Versions have a C(chart_version) and a C(kubernetes_version).
        - The status is V(upgraded), V(planned), V(current), V(paused), V(failed) or V(untouched).
      type: dict
"""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._fleet.declared import DECLARED_OPTIONS, Declared
from ..module_utils._fleet.upgrade.fleet import upgrade_fleet
from ..module_utils._fleet.upgrade.settings import read_upgrade_settings
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect

OPTIONS = {**CONNECTION_OPTIONS, **DECLARED_OPTIONS, "limit": {"type": "list", "elements": "str"}}


def manage(params: Object, run: Run) -> Object:
    settings, declared = read_upgrade_settings(params, run), Declared(params, run)
    with connect(declared.connection, run) as kube:
        return upgrade_fleet(kube, run, declared, settings, params["limit"])


OPERATION = Operation(OPTIONS, manage, subject="Upgrade")

if __name__ == "__main__":
    OPERATION.main()
