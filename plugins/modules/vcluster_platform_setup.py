#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vcluster_platform_setup
short_description: Do the work of role vcluster_platform around its Stack
version_added: 1.0.0
description:
  - Use the role, which calls this module before and after M(gpufleet.tenancy.stack_instance) installs the chart.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.connection
  - gpufleet.tenancy.connection.diff
options:
  step:
    description:
      - V(before) checks the variables and stores the administrator's password.
      - V(after) waits for the API, and creates the project and the tenants' access key.
    type: str
    choices: [before, after]
    required: true
  variables:
    description: Every variable of the role, by its full name. C(vcluster_platform_state) selects install or removal.
    type: dict
    required: true
  stack_changed:
    description: Whether the Stack has just changed something, or in check mode would.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Install vCluster Platform
  ansible.builtin.include_role:
    name: gpufleet.tenancy.vcluster_platform
"""

RETURN = r"""
helm_values:
  description: The values that the variables give, without C(vcluster_platform_values).
  returned: when O(step=before)
  type: dict
healthy:
  description: Whether it was seen to be healthy; false also where that could not be checked.
  returned: after an install
  type: bool
host:
  description: The Platform's address.
  returned: after an install
  type: str
project:
  description: The project of the tenants' licence.
  returned: after an install
  type: str
"""

from ..module_utils._site.installer.steps import install_operation
from ..module_utils._site.platform.steps import after, before
from ..module_utils._site.platform.values import READERS

OPERATION = install_operation("vcluster_platform", "vCluster Platform", READERS, before, after)


def main() -> None:
    OPERATION.main()


if __name__ == "__main__":
    main()
