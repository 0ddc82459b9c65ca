#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: runai_access_rule
short_description: Manage an NVIDIA Run:ai access rule
version_added: 1.0.0
description:
  - Gives one user, group or service account one role in a project, a department or a whole cluster, or takes it away.
  - Run:ai cannot change a rule. To replace a role, make one rule absent and another present.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.runai
  - gpufleet.tenancy.runai.cluster
  - gpufleet.tenancy.connection.diff
options:
  user:
    description: A user's email address, in any case. Give one of this, O(group) and O(service_account).
    type: str
  group:
    description: A group of the identity provider.
    type: str
  service_account:
    description: The name of a Run:ai service account.
    type: str
  role:
    description: The name of a role, in any case, as in V(L2 researcher).
    type: str
    required: true
  department:
    description: The department that the rule covers. With neither this nor O(project), it covers the whole cluster.
    type: str
  project:
    description: The project that the rule covers.
    type: str
  state:
    description: Whether the rule should exist.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = r"""
- name: Let a group run workloads in a project
  gpufleet.tenancy.runai_access_rule:
    cluster: edge
    project: nlp
    group: nlp-researchers
    role: L2 researcher
"""

RETURN = r"""
access_rule:
  description: The rule, with the fields of RV(gpufleet.tenancy.runai_access_rule_info#module:access_rules).
  returned: when O(state=present)
  type: dict
"""

from ..module_utils._core.operation import Operation
from ..module_utils._systems.runai.options import LIBRARIES
from ..module_utils._systems.runai.tasks import IN_CLUSTER_OPTIONS, SCOPE_OPTIONS, STATE_OPTION, manage_rule

OPTIONS = {
    **IN_CLUSTER_OPTIONS,
    **SCOPE_OPTIONS,
    **STATE_OPTION,
    "user": {"type": "str"},
    "group": {"type": "str"},
    "service_account": {"type": "str"},
    "role": {"type": "str", "required": True},
}
OPERATION = Operation(OPTIONS, manage_rule, subject="Run:ai access rule for {role}", libraries=LIBRARIES)

if __name__ == "__main__":
    OPERATION.main()
