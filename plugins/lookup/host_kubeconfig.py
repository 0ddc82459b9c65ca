# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: host_kubeconfig
short_description: (Internal) Find the kubeconfig of the site's host cluster
version_added: 1.0.0
description:
  - Returns C(site_kubeconfig) if it is set, or else C(kubeconfigs/host.yaml) if group C(control_plane) has hosts.
  - A relative path starts where the playbook was started.
  - Returns an empty text, which leaves the choice to the environment, if neither applies. So it does if
    C(kubeconfigs/host.yaml) is missing and E(K8S_AUTH_HOST) is set, as in a job of AWX.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.internal
"""

EXAMPLES = "\n# The roles and playbooks call it.\n"

RETURN = r"""
_raw:
  description: One absolute path or an empty text; or the content, if C(site_kubeconfig) holds that.
  type: list
  elements: raw
"""

from typing import Any

from ansible.plugins.lookup import LookupBase

from ..plugin_utils._host_variables import host_kubeconfig


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: dict[str, Any], **options: Any) -> list[Any]:
        return [host_kubeconfig(self._templar, variables)]
