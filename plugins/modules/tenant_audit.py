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
notes:
  - The inventory is compared with each tenant's record, and the cluster with that record by a rehearsal of
    onboarding. The fleet's own checks run with any choice of tenants.
  - Evasions are sent as the tenant's syncer, after an honest pod has been admitted. A pod that a mutating policy or
    KAI's webhook makes harmless counts as refused. A private tenant gets none, since its pods never reach the host.
  - With more than 50 tenants, most get one evasion for each policy or webhook that refused those with the same
    settings. They get all if one of these is admitted.
  - If fewer than three tenants or a tenth of the fleet are audited, and more than 10 are left out, the others' pods
    are not read and C(is_partial) is true. Each CA is then compared only with those of the next five tenants.
  - Some findings are milder than their check. Examples are pods in the wrong node pool or that terminate for too
    long, nodes that offer no RDMA, an unbound dataset, an old driver and an unfinished upgrade. A failed network
    probe is low while there is no untrusted tenant and no gateway.
  - Others are worse. An expired certificate and a tenant that was never onboarded are high. An undrained held node
    and a faulty spare are medium.
  - The check C(expiry) also reads the certificates of the gateway and of Run:ai on the host, but none that
    cert-manager renews. C(foreign-pods) allows the host's DaemonSets, static pods and pods that tolerate the taint.
  - C(audit.json) has C(format), which is 1, C(passed), C(counts), C(findings), C(results), C(probes), C(tenants),
    C(node_pools), C(nodes), C(held), C(backups), C(queues), C(pending) and C(is_partial).
  - In C(junit.xml), any failed check is a failure, and one that was not checked is skipped. In the CSV files, a blank
    means no cap, or not known.
  - Allocated GPUs are those of pods that have a node, and requested ones add the pods that wait on the host. A MIG
    device counts as its compute slices. The queue tree shows KAI's live settings, and the CSV files what was
    declared.
  - The audit's gauges are C(gpufleet_audit_passed), C(gpufleet_audit_timestamp_seconds), C(gpufleet_audit_findings)
    by C(severity), and C(gpufleet_audit_check), which is always 1, by C(tenant), C(check) and C(status).
  - Each C(tenant) has C(gpufleet_tenant_pending_pods) and C(gpufleet_backup_timestamp_seconds), where an empty one is
    the site. C(gpufleet_tenant_guaranteed_gpus) also has its C(department), and so do the gauges for C(capped),
    C(allocated) and C(requested).
  - With node pools, C(gpufleet_tenant_node_pool_guaranteed_gpus) and its three siblings split those by C(node_pool).
    Each node pool has C(gpufleet_node_pool_model) and C(gpufleet_node_pool_total_gpus), and likewise C(dedicated),
    C(shared), C(guaranteed) and C(allocated).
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
