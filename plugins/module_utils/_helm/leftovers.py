"""Internal: fields that only a failed revision set. Helm compares with the last deployed one, and leaves them."""

from __future__ import annotations

from typing import Any


def without_leftovers(live: Any, failed: Any, wanted: Any) -> Any:
    """The live value, less what the failed manifest put there and the wanted one does not have."""
    if isinstance(live, dict) and isinstance(failed, dict):
        own = wanted if isinstance(wanted, dict) else {}
        kept = {key: without_leftovers(value, failed.get(key), own.get(key)) for key, value in live.items()}
        return {key: value for key, value in kept.items() if key in own or not _is_used_up(value, failed.get(key))}
    # Helm replaces any other list as a whole.
    if isinstance(live, list) and (tried := _by_key(failed)):
        own = _by_key(wanted)
        return [
            without_leftovers(item, tried.get(_key(item)), own.get(_key(item)))
            for item in live
            if _key(item) in own or _key(item) not in tried
        ]
    return live


def _is_used_up(value: Any, failed: Any) -> bool:
    """A mapping or list stays while it holds something of another writer's."""
    if isinstance(failed, dict) or _by_key(failed):
        return not value
    return failed is not None


def _by_key(items: Any) -> dict[Any, Any]:
    found = {_key(item): item for item in items} if isinstance(items, list) else {}
    return {} if None in found else found


def _key(item: Any) -> Any:
    """What Kubernetes merges the items of a list by."""
    fields = ("mountPath", "containerPort", "name") if isinstance(item, dict) else ()
    return next((item[field] for field in fields if isinstance(item.get(field), (str, int))), None)
