#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: kai_scheduler_info
short_description: Read the health of KAI Scheduler
version_added: 1.0.0
description:
  - Its Config and each of its shards must be Ready at their current generation.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.connection
"""

EXAMPLES = r"""
- name: Fail unless KAI schedules
  gpufleet.tenancy.kai_scheduler_info:
  register: kai
  failed_when: not kai.healthy
"""

RETURN = r"""
healthy:
  description: Whether there is no problem.
  returned: success
  type: bool
problems:
  description: What keeps it from being healthy.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._site.kai_scheduler.health import problems

OPTIONS = CONNECTION_OPTIONS


def read(params: Object, run: Run) -> Object:
    with connect(params, run) as kube:
        found = problems(kube)
    return {"healthy": not found, "problems": found}


OPERATION = Operation(OPTIONS, read, subject="Cannot read KAI Scheduler")

if __name__ == "__main__":
    OPERATION.main()
