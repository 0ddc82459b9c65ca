# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: chosen_packages
short_description: (Internal) Choose among the entries of node_packages
version_added: 1.0.0
description:
  - Playbook C(patch_nodes) uses this. It refuses entries without a name, and names without an entry.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.internal
options:
  _input:
    description: Options of M(gpufleet.tenancy.node_package), each with a C(name).
    type: list
    elements: dict
    required: true
  names:
    description: The names to choose, as a list or in one text. All, if this is left out.
    type: raw
"""

EXAMPLES = "\n# The roles and playbooks call it.\n"

RETURN = r"""
_value:
  description: The chosen entries' places in the list. A loop over the entries themselves would print their secrets.
  type: list
  elements: int
"""

import re
from collections.abc import Callable, Mapping

from ansible.errors import AnsibleFilterError


def chosen_packages(entries: object, *, names: object = None) -> list[int]:
    listed = entries if isinstance(entries, list) else []
    known = [str(entry["name"]) for entry in listed if isinstance(entry, Mapping) and "name" in entry]
    if not known or len(known) < len(listed):
        raise AnsibleFilterError(
            "Set node_packages to a list of node_package's options, each with a name, "
            "as with -e @examples/node_packages/kernel-tuning.yml."
        )
    chosen = known if names is None else re.findall(r"[\w.-]+", str(names))
    unknown = [name for name in chosen if name not in known]
    if unknown or not chosen:
        raise AnsibleFilterError(
            f"node_package_names has {', '.join(unknown) or 'no name'}; choose from {', '.join(known)}."
        )
    return [place for place, name in enumerate(known) if name in chosen]


class FilterModule:
    def filters(self) -> dict[str, Callable[..., object]]:
        return {"chosen_packages": chosen_packages}
