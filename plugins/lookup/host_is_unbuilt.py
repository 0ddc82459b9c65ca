# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: host_is_unbuilt
short_description: (Internal) Tell whether the site's host cluster has yet to be built
version_added: 1.0.0
description:
  - True if group C(control_plane) has hosts, and the file that P(gpufleet.tenancy.host_kubeconfig#lookup) names is
    missing. A preview of the site then has no cluster to ask.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.internal
"""

EXAMPLES = "\n# The roles and playbooks call it.\n"

RETURN = r"""
_raw:
  description: One answer.
  type: list
  elements: bool
"""

from pathlib import Path
from typing import Any

from . import host_kubeconfig


class LookupModule(host_kubeconfig.LookupModule):
    def run(self, terms: list[Any], variables: dict[str, Any], **options: Any) -> list[Any]:
        [kubeconfig] = super().run(terms, variables)
        is_path = isinstance(kubeconfig, str) and kubeconfig.startswith("/")
        return [bool(variables["groups"].get("control_plane")) and is_path and not Path(kubeconfig).is_file()]
