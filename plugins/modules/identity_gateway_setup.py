#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: identity_gateway_setup
short_description: Do the work of role identity_gateway
version_added: 1.0.0
description:
  - Use the role. This module keeps the gateway's certificates and secrets, and runs one Stack for the central part and
    one for each region, as M(gpufleet.tenancy.stack_instance) does.
  - The connection options name the cluster of the central part.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
requirements:
  - cryptography >= 42
extends_documentation_fragment:
  - gpufleet.tenancy.connection
  - gpufleet.tenancy.connection.diff
  - gpufleet.tenancy.connection.helm
options:
  variables:
    description: Every variable of the role, by its full name. C(identity_gateway_state) selects install or removal.
    type: dict
    required: true
  src:
    description: The folder with the role's Stack files.
    type: path
    required: true
"""

EXAMPLES = r"""
- name: Install the identity gateway
  ansible.builtin.include_role:
    name: gpufleet.tenancy.identity_gateway
"""

RETURN = r"""
redirect_url:
  description: The address that the gateway's client at the provider must allow.
  returned: after an install
  type: str
sign_out_url:
  description: The address that ends a browser's login in every region.
  returned: after an install
  type: str
"""

from ..module_utils._core.operation import Operation
from ..module_utils._helm.program import HELM_OPTIONS
from ..module_utils._kube.connection import CONNECTION_OPTIONS
from ..module_utils._site.gateway.deploy import manage

OPTIONS = {
    **CONNECTION_OPTIONS,
    **HELM_OPTIONS,
    "variables": {"type": "dict", "required": True},
    "src": {"type": "path", "required": True},
}
LIBRARIES = ("cryptography", "jmespath", "kubernetes", "tenacity", "yaml")
OPERATION = Operation(OPTIONS, manage, subject="Identity gateway", libraries=LIBRARIES)


def main() -> None:
    OPERATION.main()


if __name__ == "__main__":
    main()
