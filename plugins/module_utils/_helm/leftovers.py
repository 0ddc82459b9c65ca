"""Internal: fields that only a failed revision set. Helm compares with the last deployed one, and leaves them."""

from __future__ import annotations

from typing import Any

from .._kube.compare import holds

# Others add to these, so they are pruned key by key. Any other mapping is dropped whole, server defaults included.
_SHARED = ("metadata", "labels", "annotations", "data")


def without_leftovers(live: Any, failed: Any, wanted: Any) -> Any:
    """Return the live value without what the failed manifest put there and the wanted one does not have."""
    if isinstance(live, dict) and isinstance(failed, dict):
        own = wanted if isinstance(wanted, dict) else {}
        dropped = [key for key in failed if key not in own and key not in _SHARED and failed[key] is not None]
        kept = {key: value for key, value in live.items() if key not in dropped or not holds(value, failed[key])}
        return {
            key: without_leftovers(value, failed.get(key), own.get(key)) if key in own or key in _SHARED else value
            for key, value in kept.items()
        }
    # Helm replaces any other list as a whole.
    if isinstance(live, list) and (tried := _by_key(failed)):
        own = _by_key(wanted)
        return [
            without_leftovers(item, tried.get(_key(item)), own.get(_key(item)))
            for item in live
            if _key(item) in own or _key(item) not in tried
        ]
    return live


def _by_key(items: Any) -> dict[Any, Any]:
    found = {_key(item): item for item in items} if isinstance(items, list) else {}
    return {} if None in found else found


def _key(item: Any) -> Any:
    """Return the key by which Kubernetes merges this list item, or None if it has none."""
    fields = ("mountPath", "containerPort", "port", "name") if isinstance(item, dict) else ()
    return next((item[field] for field in fields if isinstance(item.get(field), (str, int))), None)
