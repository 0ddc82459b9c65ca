# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: declared_tenants
short_description: (Internal) Collect what the inventory says of all tenants
version_added: 1.0.0
description:
  - For the modules that see the whole fleet in one call, such as M(gpufleet.tenancy.tenant_upgrade).
  - Gives each host of the group C(tenants) the C(tenant_*) variables that the role C(tenant) would see, whatever
    C(--limit) says. They may hold secrets.
  - Reads the inventory a second time, to learn what a tenant that is not in it would inherit from the group.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.internal
options:
  settings:
    description: The prefix of a playbook's own variables, to collect those too. Commas separate several.
    type: str
  only_chosen:
    description:
      - Evaluate only the tenants that C(--limit) or C(tenant_name) chooses.
      - The others are named with no value, and taken to be on the group's host cluster.
    type: bool
    default: false
"""

EXAMPLES = "\n# The roles and playbooks call it.\n"

RETURN = r"""
_raw:
  description: One mapping.
  type: list
  elements: dict
  contains:
    tenants:
      description:
        - By name, each tenant's C(variables), and the C(search_path) for its relative paths.
        - A variable that cannot be evaluated is left out, and C(errors) maps its name to the reason.
        - C(answered) maps each variable that extra variables set to their names.
      type: dict
    others:
      description: The same for any tenant outside the inventory, such as one that a survey made.
      type: dict
    settings:
      description:
        - The C(variables) that start with O(settings), of the group C(tenants) and of this task, and their C(errors).
      returned: with O(settings)
      type: dict
"""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError, AnsibleValueOmittedError
from ansible.inventory.manager import InventoryManager
from ansible.plugins.lookup import LookupBase
from ansible.vars.manager import VariableManager

from ..module_utils._tenant.input.variables import MISTAKES, PIN
from ..plugin_utils._inherited import inherited_variables
from ..plugin_utils._mistakes import Mistakes
from ..plugin_utils._yaml_source import as_written

_GROUP = "tenants"
_OUTSIDER = "__tenant_outsider"
_DEFAULTS = Path(__file__).parents[2] / "roles/tenant/defaults/main.yml"


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: dict[str, Any], **options: Any) -> list[dict[str, Any]]:
        self.set_options(direct=options)
        hosts, defaults = variables["hostvars"], self._loader.load_from_file(str(_DEFAULTS), trusted_as_template=True)
        outsider = {**defaults, **self._outsider(variables), "hostvars": hosts}
        mistakes = Mistakes(self._loader, variables)
        others = self._entry(outsider, mistakes)
        tenants: dict[str, Any] = dict.fromkeys(variables["groups"].get(_GROUP, []))
        for name in self._chosen(tenants, others, variables):
            tenants[name] = self._entry({**defaults, **hosts.raw_get(name), "hostvars": hosts}, mistakes)
        declared = {"tenants": tenants, "others": others}
        if prefix := self.get_option("settings"):
            values, errors = self._evaluate({**outsider, **variables}, prefix)
            declared["settings"] = {"variables": values, "errors": errors}
        return [declared]

    def _chosen(self, tenants: Collection[str], others: dict[str, Any], variables: dict[str, Any]) -> list[str]:
        named = str(others["variables"].get("tenant_name") or "").strip()
        if not self.get_option("only_chosen") or not (named or "ansible_limit" in variables):
            return list(tenants)
        return [name for name in ([named] if named else variables["ansible_play_hosts_all"]) if name in tenants]

    def _outsider(self, variables: dict[str, Any]) -> dict[str, Any]:
        """In an inventory of its own, since a host that is added to the run's would be a tenant to later plays."""
        inventory = InventoryManager(self._loader, list(variables["ansible_inventory_sources"]))
        inventory.add_host(_OUTSIDER, inventory.add_group(_GROUP))
        inventory.reconcile_inventory()
        return dict(VariableManager(self._loader, inventory).get_vars(host=inventory.get_host(_OUTSIDER)))

    def _entry(self, scope: dict[str, Any], mistakes: Mistakes) -> dict[str, Any]:
        variables, errors = self._evaluate(scope, "tenant_", PIN)
        if found := mistakes.of_host(scope):
            variables[MISTAKES] = found
        try:
            variables |= inherited_variables(self._templar.copy_with_new_env(available_variables=scope))
        except AnsibleError as failure:
            errors["runai_*"] = f"A runai_* variable cannot be evaluated: {str(failure).rstrip('.')}."
        folders = [Path.cwd(), scope.get("inventory_dir"), self._loader.get_basedir()]
        search_path = [str(each) for each in folders if each]
        return {
            "variables": variables,
            "answered": mistakes.answers(scope),
            "search_path": search_path,
            "errors": errors,
        }

    def _evaluate(self, scope: dict[str, Any], prefix: str, *others: str) -> tuple[dict[str, Any], dict[str, str]]:
        templar = self._templar.copy_with_new_env(available_variables=scope)
        values, errors = {}, {}
        for name in [name for name in scope if str(name).startswith(tuple(prefix.split(","))) or name in others]:
            try:
                with suppress(AnsibleValueOmittedError):
                    values[name] = as_written(self._loader, name, templar.resolve_variable_expression(name))
            except AnsibleError as error:
                errors[name] = f"{name} cannot be evaluated: {str(error).rstrip('.')}."
        return values, errors
