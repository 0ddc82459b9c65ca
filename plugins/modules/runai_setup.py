#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: runai_setup
short_description: Do the work of role runai
version_added: 1.0.0
description:
  - Use the role. This module runs its Stack files and calls Run:ai's API between them, so that no credential passes
    through a task's result.
  - It needs a local connection, without C(become) or C(async).
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.connection
  - gpufleet.tenancy.connection.diff
options:
  variables:
    description: The role's variables, by their full names. An unknown one is refused.
    type: dict
    required: true
  helm_binary:
    description: The Helm program.
    type: path
    default: helm
"""

EXAMPLES = r"""
- name: Install the central control plane
  ansible.builtin.include_role:
    name: gpufleet.tenancy.runai
"""

RETURN = r"""
url:
  description: The control plane's address; null while it is not known.
  returned: after an install
  type: str
cluster_uuid:
  description: The cluster's identifier in Run:ai; null while it is not known.
  returned: after an install of an environment that has a cluster
  type: str
"""

from ..module_utils._core.operation import Operation
from ..module_utils._helm.program import HELM_OPTIONS
from ..module_utils._kube.connection import CONNECTION_OPTIONS
from ..module_utils._site.runai.role import run_role

OPERATION = Operation(
    {**CONNECTION_OPTIONS, **HELM_OPTIONS, "variables": {"type": "dict", "required": True}},
    run_role,
    subject="Run:ai",
    libraries=("cryptography", "jmespath", "kubernetes", "requests", "tenacity", "yaml"),
)


def main() -> None:
    OPERATION.main()


if __name__ == "__main__":
    main()
