#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: ib_layout
short_description: (Internal) Carry out the plan of ib_membership on the fabric manager's host
version_added: 1.0.0
description:
  - The half of M(gpufleet.tenancy.ib_membership) that runs on OpenSM's host.
    In playbooks, use M(gpufleet.tenancy.ib_partition).
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.internal
  - gpufleet.tenancy.fabric
  - gpufleet.tenancy.fabric.check
options:
  layout:
    description: The plan.
    type: dict
    required: true
  rehearse:
    description: Whether only to find the changes.
    type: bool
    default: false
"""

EXAMPLES = "\n# Module ib_membership calls it.\n"

RETURN = ""


from dataclasses import asdict

from ..module_utils._core.data import Object
from ..module_utils._core.errors import Failure
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._systems.infiniband.layout import Layout
from ..module_utils._systems.infiniband.manager import HOST_OPTIONS, apply_layout

OPTIONS = {**HOST_OPTIONS, "layout": {"type": "dict", "required": True}, "rehearse": {"type": "bool", "default": False}}


def carry_out(params: Object, run: Run) -> Object:
    inner = Run(check_mode=run.check_mode or params["rehearse"], changes=run.changes)

    def record() -> Object:
        return {"changes": [asdict(change) for change in inner.changes], "notes": inner.warnings}

    try:
        return {"pkeys": apply_layout(params, Layout.from_data(params["layout"]), inner), **record()}
    except Failure as failure:
        raise Failure(failure.cause, failure.fix, result=record()) from None


OPERATION = Operation(OPTIONS, carry_out, subject="OpenSM", libraries=())

if __name__ == "__main__":
    OPERATION.main()
