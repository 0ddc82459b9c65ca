#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: nodewright_setup
short_description: Do the work of role nodewright before its Stack
version_added: 1.0.0
description:
  - Use the role, which calls this module before M(gpufleet.tenancy.stack_instance) installs or removes the chart.
  - It checks the variables and the cluster, and changes nothing.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.connection
options:
  variables:
    description: Every variable of the role, by its full name. C(nodewright_state) selects install or removal.
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Install NodeWright
  ansible.builtin.include_role:
    name: gpufleet.tenancy.nodewright
"""

RETURN = r"""
helm_values:
  description: The values that the variables give, without C(nodewright_values).
  returned: success
  type: dict
"""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._site.nodewright.steps import prepare, read_nodewright

OPTIONS = {**CONNECTION_OPTIONS, "variables": {"type": "dict", "required": True}}


def check(params: Object, run: Run) -> Object:
    settings = read_nodewright(params["variables"])
    with connect(params, run) as kube:
        return prepare(kube, run, settings)


OPERATION = Operation(OPTIONS, check, subject="NodeWright")


def main() -> None:
    OPERATION.main()


if __name__ == "__main__":
    main()
