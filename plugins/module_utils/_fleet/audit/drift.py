"""Internal: turn what onboarding would change into results. So whatever is reported here, onboarding repairs."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..._core.errors import listed
from ..._core.run import HIDDEN, Change
from .checks import Result, failed, sentence

_LONGEST_VALUE = 80
_MOST_FIELDS = _MOST_CHANGES = 4


def onboarding(tenant: str) -> str:
    return f"onboard-tenant.yml -e tenant_name={tenant}" if tenant else "onboard-tenant.yml"


def offboarding(tenant: str) -> str:
    return f"offboard-tenant.yml -e tenant_name={tenant} -e tenant_confirm_delete={tenant}"


def drift_results(tenant: str, changes: Iterable[tuple[str, Change]]) -> Iterator[Result]:
    """Yield one failure for each check, from changes that each come with the name of their check."""
    by_check: dict[str, list[str]] = {}
    for check, change in changes:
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
    """Yield the path and both values of each field that differs."""
    if isinstance(before, Mapping) and isinstance(after, Mapping):
        for key in {**after, **before}:
            yield from differences(before.get(key), after.get(key), f"{path}.{key}" if path else str(key))
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, (old, new) in enumerate(zip(before, after)):
            yield from differences(old, new, f"{path}[{index}]")
    elif before != after:
        yield path, _format_value(before), _format_value(after)


def _format_value(value: Any) -> str:
    if value is None or value in ("", [], {}):
        return "unset" if value is None else "empty"
    text = value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."
