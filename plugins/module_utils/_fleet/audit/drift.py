"""Internal: turn what onboarding would change into results. So whatever is reported here, onboarding repairs."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..._core.run import HIDDEN, Change
from ..._kube.wait import listed
from .checks import Result, failed, sentence

_LONGEST_VALUE = 80
_MOST_FIELDS = _MOST_CHANGES = 4
_ROLLOUTS = r"NodeWright |Skyhook |DeploymentPolicy |the (progress|batch|record) of "


def onboarding(tenant: str) -> str:
    return f"onboard-tenant.yml -e tenant_name={tenant}" if tenant else "onboard-tenant.yml"


def offboarding(tenant: str) -> str:
    return f"offboard-tenant.yml -e tenant_name={tenant} -e tenant_confirm_delete={tenant}"


def on_host(tenant: str, *, has_claim: bool) -> dict[str, str]:
    """The check for each subject. The first pattern that fits decides; a blank one is checked elsewhere."""
    return {
        r"ValidatingAdmissionPolicy\S* images\.": "namespace",
        r"the record of tenant |the hold|the nodes of the shared |ValidatingAdmissionPolicy|NetworkPolicy ": "",
        r"the claim of ": "ledger" if has_claim else "",
        r"Namespace |the nodes that admit ": "namespace",
        rf"Queue {re.escape(tenant)}$": "queue",
        r"Queue ": "",
        r"pods on node ": "foreign-pods",
        _ROLLOUTS: "rollouts",
        r"Node ": "nodes",
        r"ConfigMap \S+-authentication$": "access",
        r"(StatefulSet|Deployment) \S+$|the tenant's pods ": "cluster",
        r"": "release",
    }


INSIDE = {
    # The control machine keeps no state, so its files prove nothing.
    r"file ": "",
    # These only trouble the tenant itself, and come and go with its pods.
    r"KAI's marks on |token Secrets of |the policy on debug ": "",
    r"token of ": "expiry",
    r"(ClusterRoleBinding|ServiceAccount|Secret) \S+$|ConfigMap \S+-authentication$|Run:ai access ": "access",
    r"ValidatingAdmissionPolicy\S* images\.": "access",
    r"machine ": "nodes",
    r"Queue \S+( in its own cluster)?$|Run:ai (project|department) ": "queue",
    rf"{_ROLLOUTS}|Node |node packages ": "rollouts",
    r"": "stacks",
}


def drift_results(tenant: str, changes: Iterable[Change], checks: Mapping[str, str]) -> Iterator[Result]:
    """One failure for each check that has changes."""
    by_check: dict[str, list[str]] = {}
    for change in changes:
        if check := next(check for pattern, check in checks.items() if re.match(pattern, str(change.subject))):
            by_check.setdefault(check, []).append(describe(change))
    for check, lines in by_check.items():
        more = [f"And {len(lines) - _MOST_CHANGES} more."] if lines[_MOST_CHANGES:] else []
        yield failed(check, tenant, " ".join([*lines[:_MOST_CHANGES], *more]), f"Run {onboarding(tenant)}.")


def describe(change: Change) -> str:
    if change.subject.kind == "drain":
        return f"Node {change.subject.name} runs {listed(change.before)}."
    if change.subject.kind == "token":
        return f"The {change.subject} is due for renewal."
    if change.before is None or change.after is None:
        return sentence(f"{change.subject} {'is missing' if change.before is None else 'should be gone'}")
    fields = [
        f"{path or 'it'} differs" if "(hidden" in old and "(hidden" in new else f"{path or 'it'} is {old}, not {new}"
        for path, old, new in differences(change.before, change.after)
    ]
    more = [f"and {len(fields) - _MOST_FIELDS} more"] if fields[_MOST_FIELDS:] else []
    return sentence(f"{change.subject}: {'; '.join([*fields[:_MOST_FIELDS], *more]) or f'it differs {HIDDEN}'}")


def differences(before: Any, after: Any, path: str = "") -> Iterator[tuple[str, str, str]]:
    """The path and both values of each field that differs."""
    if isinstance(before, Mapping) and isinstance(after, Mapping):
        for key in {**after, **before}:
            yield from differences(before.get(key), after.get(key), f"{path}.{key}" if path else str(key))
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, (old, new) in enumerate(zip(before, after)):
            yield from differences(old, new, f"{path}[{index}]")
    elif before != after:
        yield path, _spelt(before), _spelt(after)


def _spelt(value: Any) -> str:
    if value is None or value in ("", [], {}):
        return "unset" if value is None else "empty"
    text = value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."
