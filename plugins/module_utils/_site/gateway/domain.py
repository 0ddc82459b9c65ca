"""Internal: the domain of the gateway that is installed in a cluster."""

from __future__ import annotations

import re

from ..._core.data import dig
from ..._kube.client import Kube
from ..._kube.kinds import CONFIG_MAP
from .settings import CENTRAL


def installed_domain(kube: Kube) -> str:
    """Return the domain to whose every host browsers send the login's cookie, or an empty string."""
    for config in kube.find(CONFIG_MAP, CENTRAL):
        text = dig(config, "data", {}).get("oauth2-proxy.cfg", "")
        if found := re.search(r'^cookie_domains = \["\.([^"]+)"', text, re.MULTILINE):
            return found[1]
    return ""
