#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: tenant_usage
short_description: (Internal) Count each tenant's GPU-hours in a period
version_added: 2.0.0
description:
  - The engine of the playbook C(gpufleet.tenancy.usage). The role C(tenant) documents its variables, under C(usage).
  - Keeps each finished day in a ConfigMap, which is its only change, and writes its files to C(usage_output_dir).
    In check mode it does neither.
  - Gaps do not fail the task; see RV(usage.passed).
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
requirements:
  - requests
extends_documentation_fragment:
  - gpufleet.tenancy.internal
  - gpufleet.tenancy.connection
options:
  inventory:
    description:
      - What the lookup P(gpufleet.tenancy.declared_tenants#lookup) returns.
      - Its C(settings) hold the C(usage_*) variables.
    type: dict
    required: true
"""

EXAMPLES = "\n# Playbook usage calls it.\n"

RETURN = r"""
summary:
  description: The lines for the terminal. The last is the verdict.
  returned: success
  type: list
  elements: str
files:
  description: The path of each file that was written, and of the folder C(statements), by its name.
  returned: success; empty in check mode
  type: dict
queries:
  description: The number of requests to Prometheus.
  returned: success
  type: int
usage:
  description: The figures, for later jobs.
  returned: success
  type: dict
  contains:
    passed: {description: Whether the gaps are within C(usage_max_gap_percent)., type: bool}
    start: {description: The start of the period., type: str}
    end: {description: "Its end, which is not counted.", type: str}
    gaps: {description: The rows of C(gaps.csv)., type: list, elements: dict}
    rows: {description: "The rows of C(usage.csv) as text, if it passed.", type: list, elements: dict}
"""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._core.spans import as_timestamp
from ..module_utils._fleet.declared import DECLARED_OPTIONS, Declared
from ..module_utils._fleet.reports import check_writable
from ..module_utils._fleet.usage.files import OUTPUT_DIR, remove_earlier_files, write_files
from ..module_utils._fleet.usage.measure import measure_usage
from ..module_utils._fleet.usage.settings import read_usage_settings
from ..module_utils._fleet.usage.tables import gap_rows, usage_rows
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._kube.identity import host_line
from ..module_utils._state.ledger import Ledger
from ..module_utils._systems.prometheus.client import Prometheus
from ..module_utils._tenant.fences.right_host import check_has_tenants

OPTIONS = {**CONNECTION_OPTIONS, **DECLARED_OPTIONS}


def usage(params: Object, run: Run) -> Object:
    declared = Declared(params, run)
    settings = read_usage_settings(params, run, declared.chosen)
    check_writable(settings.output_dir, OUTPUT_DIR)
    if not run.check_mode:
        remove_earlier_files(settings.output_dir)
    with connect(declared.connection, run) as kube:
        declared.check_host(kube)
        check_has_tenants(kube, Ledger(kube, run), is_pinned=declared.is_pinned)
        with Prometheus(kube, run, settings.url, settings.token, settings.ca_cert) as prometheus:
            host, report = host_line(kube), measure_usage(kube, run, settings, prometheus)
    for note in report.notes(report.accounts):
        run.warn(note)
    return {
        "usage": {
            "passed": report.passed,
            "start": as_timestamp(report.period.start),
            "end": as_timestamp(report.period.end),
            "gaps": gap_rows(report),
            "rows": usage_rows(report, report.accounts) if report.passed else [],
        },
        "files": {} if run.check_mode else write_files(report),
        "queries": prometheus.queries,
        "summary": [host, *report.summary()],
    }


OPERATION = Operation(OPTIONS, usage, subject="Usage")

if __name__ == "__main__":
    OPERATION.main()
