#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: runai_access_rule_info
short_description: Read NVIDIA Run:ai access rules
version_added: 1.0.0
description:
  - Returns the rules on one cluster and on its departments and projects.
  - Rules that cover the whole control plane are not among them.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.runai
  - gpufleet.tenancy.runai.cluster
options:
  department:
    description: Return only the rules on this department itself.
    type: str
  project:
    description: Return only the rules on this project itself.
    type: str
"""

EXAMPLES = r"""
- name: Read who has a role in a project
  gpufleet.tenancy.runai_access_rule_info:
    cluster: edge
    project: nlp
  register: nlp
"""

RETURN = r"""
access_rules:
  description: The cluster's rules, then its departments' and its projects'.
  returned: success
  type: list
  elements: dict
  contains:
    id: {description: The ID; empty in check mode for a new one., type: str}
    subject_type: {description: 'V(user), V(group) or V(service_account).', type: str}
    subject: {description: Who has the role., type: str}
    role: {description: The role's name., type: str}
    scope_type: {description: 'V(cluster), V(department) or V(project).', type: str}
    scope: {description: The name of what the rule covers., type: str}
"""

from ..module_utils._core.operation import Operation
from ..module_utils._systems.runai.options import LIBRARIES
from ..module_utils._systems.runai.tasks import IN_CLUSTER_OPTIONS, SCOPE_OPTIONS, read_rules

OPTIONS = {**IN_CLUSTER_OPTIONS, **SCOPE_OPTIONS}
OPERATION = Operation(OPTIONS, read_rules, subject="Cannot read Run:ai access rules", libraries=LIBRARIES)

if __name__ == "__main__":
    OPERATION.main()
