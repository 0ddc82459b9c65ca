# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: tenant_variables
short_description: (Internal) Collect a host's tenant variables
version_added: 1.0.0
description:
  - Returns every variable whose name starts with C(tenant_), known or not, for M(gpufleet.tenancy.tenant) to check.
  - Adds those of the site's C(runai_*) variables that tenants inherit, and C(site_cluster_id).
  - Adds the key C(mistakes), with a sentence on each, if another variable of the host looks meant as one of these, if
    YAML has dropped part of one, or if extra variables would change several tenants without C(tenant_all).
  - For a tenant that may have nodes by number, adds the key C(listed_nodes), with every tenant's C(tenant_nodes).
  - A number that YAML would change, such as V(0123) for a group, is returned as the text that was written.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.internal
options:
  extra_only:
    description: Return only extra variables, which is how the answers of a survey arrive.
    type: bool
    default: false
"""

EXAMPLES = "\n# The roles and playbooks call it.\n"

RETURN = r"""
_raw:
  description: One mapping of names to values.
  type: list
  elements: dict
"""

from typing import Any

from ansible.plugins.lookup import LookupBase
from ansible.utils.vars import load_extra_vars

from ..plugin_utils._feeding import our_names
from ..plugin_utils._host_variables import evaluated, tenant_variables
from ..plugin_utils._listed_nodes import ListedNodes
from ..plugin_utils._mistakes import Mistakes


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: dict[str, Any], **options: Any) -> list[dict[str, Any]]:
        self.set_options(direct=options)
        if self.get_option("extra_only"):
            return [evaluated(self._templar, variables, our_names(load_extra_vars(self._loader)))]
        mistakes, listed = Mistakes(self._loader, variables), ListedNodes(self._templar, variables)
        return [tenant_variables(self._templar, variables, mistakes, listed)]
