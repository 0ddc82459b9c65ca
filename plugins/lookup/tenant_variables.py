# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: tenant_variables
short_description: Collect a host's tenant variables
version_added: 1.0.0
description:
  - Returns every variable whose name starts with C(tenant_), known or not, for M(gpufleet.tenancy.tenant) to check.
  - Adds those of the site's C(runai_*) variables that tenants inherit.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
options:
  extra_only:
    description: Return only extra variables, which is how the answers of a survey arrive.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Onboard this host as a tenant
  gpufleet.tenancy.tenant:
    name: "{{ inventory_hostname }}"
    variables: "{{ lookup('gpufleet.tenancy.tenant_variables') }}"
"""

RETURN = r"""
_raw:
  description: One mapping of names to values.
  type: list
  elements: dict
"""

from typing import Any

from ansible.plugins.lookup import LookupBase
from ansible.utils.vars import load_extra_vars

from ..plugin_utils._inherited import inherited_variables


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: dict[str, Any], **options: Any) -> list[dict[str, Any]]:
        self.set_options(direct=options)
        extra_only = self.get_option("extra_only")
        names = load_extra_vars(self._loader) if extra_only else variables
        own = {name: self._templar.template(variables[name]) for name in names if name.startswith("tenant_")}
        return [own if extra_only else {**inherited_variables(self._templar), **own}]
