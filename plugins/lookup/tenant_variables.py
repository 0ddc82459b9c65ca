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

from ..module_utils._tenant.input.reach import NAME, overreach
from ..module_utils._tenant.input.variables import MISTAKES, PIN
from ..plugin_utils._feeding import our_names
from ..plugin_utils._inherited import inherited_variables
from ..plugin_utils._mistakes import Mistakes, play_of
from ..plugin_utils._yaml_source import as_written


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: dict[str, Any], **options: Any) -> list[dict[str, Any]]:
        self.set_options(direct=options)
        extra_only = self.get_option("extra_only")
        own = {
            name: as_written(self._loader, name, self._templar.template(variables[name]))
            for name in our_names(load_extra_vars(self._loader) if extra_only else variables)
        }
        if extra_only:
            return [own]
        pin = {PIN: self._templar.template(variables[PIN])} if PIN in variables else {}
        # In a task, Ansible's own "vars" hides one that the inventory has.
        written = {**variables, "vars": variables["hostvars"].raw_get(variables["inventory_hostname"]).get("vars")}
        mistakes, play = Mistakes(self._loader, variables), play_of(variables, str(own.get(NAME) or "").strip())
        found = [*mistakes.of_host(written), *overreach(play, own, mistakes.shared_answers(written, play))]
        return [{**inherited_variables(self._templar), **pin, **own, **({MISTAKES: found} if found else {})}]
