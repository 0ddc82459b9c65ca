#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: tenant_audit
short_description: (Internal) Show that inventory, ledger, clusters, queues, nodes and fabric agree
version_added: 1.0.0
description:
  - The engine of the playbook C(gpufleet.tenancy.audit).
  - Reads, and probes with server-side dry runs. It never reports a change.
  - If its account may, it also runs short-lived pods that probe network policy, and stores their result.
  - Writes its reports to C(audit_output_dir), other than in check mode.
  - With C(tenant_name), those files name no other tenant. What it returns is not cut down.
  - Findings do not fail the task; see RV(audit.passed).
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
requirements:
  - cryptography
extends_documentation_fragment:
  - gpufleet.tenancy.internal
  - gpufleet.tenancy.connection
options:
  inventory:
    description:
      - What the lookup P(gpufleet.tenancy.declared_tenants#lookup) returns.
      - Its C(settings) hold the C(audit_*) variables.
    type: dict
    required: true
  limit:
    description: Leave all other tenants out.
    type: list
    elements: str
  answered:
    description: The names of the C(tenant_*) extra variables. A blank one stands for the stored value.
    type: list
    elements: str
  may_be_sliced:
    description: Whether O(inventory) may be only a part, so that a tenant outside it is no orphan.
    type: bool
    default: false
  fabric:
    description: The InfiniBand fabric's settings, as for M(gpufleet.tenancy.tenant).
    type: dict
    suboptions:
      backend:
        description: The value of C(ib_fabric_backend).
        type: str
      pkey_range:
        description: The value of C(ib_fabric_pkey_range).
        type: raw
  fabric_audit:
    description:
      - The result of M(gpufleet.tenancy.ufm_security_profile_info) with its C(partitions) given, also a failed one.
      - Without it, partitions are not checked.
    type: dict
"""

EXAMPLES = "\n# Playbook audit calls it.\n"

RETURN = r"""
summary:
  description: The lines of the short table. The last is the verdict.
  returned: success
  type: list
  elements: str
reports:
  description: Each report's path, by C(html), C(json), C(junit), C(csv), C(node_pools), C(prometheus) and C(table).
  returned: success; empty in check mode
  type: dict
audit:
  description: The verdict. The JSON report has more.
  returned: success
  type: dict
  contains:
    passed: {description: Whether no finding is as severe as C(audit_fail_on)., type: bool}
    time: {description: When the audit began., type: str}
    counts: {description: The number of findings of each severity., type: dict}
    tenants: {description: V(pass) or V(fail) by name; V(not_checked) if no check ran., type: dict}
    findings:
      description:
        - The worst first, each with its C(check), C(tenant), C(severity), C(evidence) and C(fix).
        - The tenant is blank for the fleet's own. C(effects) lists the other checks that fail because of it.
      type: list
      elements: dict
"""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._fleet.audit.files import OUTPUT_DIR, write_reports
from ..module_utils._fleet.audit.fleet import audit_fleet
from ..module_utils._fleet.audit.formats import as_table
from ..module_utils._fleet.audit.own_report import own_report
from ..module_utils._fleet.audit.settings import read_audit_settings
from ..module_utils._fleet.declared import DECLARED_OPTIONS, Declared
from ..module_utils._fleet.reports import check_writable
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._kube.identity import host_line
from ..module_utils._tenant.remote_steps import REMOTE_OPTIONS

OPTIONS = {
    **CONNECTION_OPTIONS,
    **DECLARED_OPTIONS,
    "limit": {"type": "list", "elements": "str"},
    "answered": {"type": "list", "elements": "str"},
    "may_be_sliced": {"type": "bool", "default": False},
    "fabric": REMOTE_OPTIONS["fabric"],
    "fabric_audit": {"type": "dict"},
}


def audit(params: Object, run: Run) -> Object:
    settings, declared = read_audit_settings(params), Declared(params, run)
    check_writable(settings.output_dir, OUTPUT_DIR)
    with connect(declared.connection, run) as kube:
        declared.check_host(kube)
        host, report = host_line(kube), audit_fleet(kube, run, declared, settings, params)
    verdict = {key: report[key] for key in ("passed", "time", "counts", "findings")}
    folder, for_files = settings.output_dir, report
    if declared.chosen:
        # Beside the fleet's files, it would replace the gauges that alerts read, and could be mixed up with them.
        folder, for_files = folder / "tenants" / declared.chosen, own_report(report, declared.chosen)
    return {
        "audit": {**verdict, "tenants": {tenant["name"]: tenant["status"] for tenant in report["tenants"]}},
        "reports": {} if run.check_mode else write_reports(folder, for_files),
        "summary": [host, *as_table(report).splitlines()],
    }


OPERATION = Operation(OPTIONS, audit, subject="Audit", libraries=("cryptography", "kubernetes", "tenacity", "yaml"))

if __name__ == "__main__":
    OPERATION.main()
