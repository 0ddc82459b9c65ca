"""Internal: choose the evasions to try for a tenant, where the audit has too many tenants to try all for each.

Admission sees a tenant only through its namespace. So what it refuses for one tenant, it refuses for another with the
same settings, unless something exempts that one by name. One evasion for each thing that refuses finds that out.
"""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Collection, Mapping

from ..._core.data import Object
from ..._kube.objects import annotations_of, labels_of, name_of

MOST_TENANTS_TRIED_IN_FULL = 50

_GUARD = re.compile(r"ValidatingAdmissionPolicy '[^']+' with binding '[^']+'|admission webhook \"[^\"]+\"")


class Sampler:
    """Remembers what refused each evasion, for each set of settings. Threads may share one."""

    def __init__(self, tenants: int) -> None:
        self._is_on = tenants > MOST_TENANTS_TRIED_IN_FULL
        self._by_guard: dict[str, list[list[str]]] = {}

    def sample(self, tenant: str, namespace: Object | None, evasions: Collection[str]) -> list[str]:
        """Return one evasion for each guard, or none if all must be tried. Tenants get different ones."""
        groups = self._by_guard.get(_settings(tenant, namespace, evasions), [])
        return [group[zlib.crc32(tenant.encode()) % len(group)] for group in groups]

    def learn(self, tenant: str, namespace: Object | None, refusals: Mapping[str, str]) -> None:
        """Note the host's answers to all of a tenant's evasions, if it refused every one."""
        if self._is_on and all(refusals.values()):
            groups: dict[str, list[str]] = {}
            for evasion, refusal in refusals.items():
                # Where the guard has no name, the evasion is tried for every tenant.
                guard = _GUARD.search(refusal)
                groups.setdefault(guard[0] if guard else evasion, []).append(evasion)
            self._by_guard[_settings(tenant, namespace, refusals)] = list(groups.values())


def _settings(tenant: str, namespace: Object | None, evasions: Collection[str]) -> str:
    names = (tenant, namespace and name_of(namespace))
    marks = [labels_of(namespace), annotations_of(namespace)]
    alike = [{key: None if value in names else value for key, value in each.items()} for each in marks]
    return json.dumps([alike, sorted(evasions)], sort_keys=True)
