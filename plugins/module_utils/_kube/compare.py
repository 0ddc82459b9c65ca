"""Internal: compare a live object with its manifest."""

from __future__ import annotations

from typing import Any

from .._core.data import Object
from .._core.quantity import as_quantity
from .._core.run import masked
from .fields import merges_by_name
from .objects import encoded

# The API server rewrites quantities under these keys, as 1000m to 1.
_QUANTITY_KEYS = {"limits", "requests", "hard", "default", "defaultRequest", "min", "max", "capacity", "sizeLimit"}
# Left at zero, these are filled in by the API server or a controller.
_ASSIGNED_KEYS = {"nodePort", "targetPort", "caBundle", "clusterIP", "imagePullPolicy", "creationTimestamp"}


def drift(manifest: Object, live: Object) -> tuple[Any, Any] | None:
    """Return the two sides of a diff if the live object differs in a field that the manifest sets, else None."""
    wanted = comparable(manifest)
    seen = _as_seen(wanted, live, "", quantities=False)
    return None if seen == wanted else printable(manifest["kind"], seen, wanted)


def holds(live: Any, wanted: Any) -> bool:
    """Say whether a live value contains everything that the wanted one sets."""
    return bool(_as_seen(wanted, live, "", quantities=True) == wanted)


def foreign_items(wanted: list[Any], live: Any) -> list[Any]:
    """Return the items that other writers added to a list that merges by name."""
    own = _named_in(wanted, live) if isinstance(live, list) else None
    return [] if own is None else [item for item in live if item not in own]


def is_patched(live: Any, changes: Any) -> bool:
    """Say whether a merge patch would change nothing."""
    if not isinstance(changes, dict):
        return bool(live == changes or (changes == [] and live is None))
    found = live if isinstance(live, dict) else {}
    return all(is_patched(found.get(key), value) for key, value in changes.items())


def printable(kind: str, before: Object | None, after: Object | None) -> tuple[Any, Any]:
    """Return the two sides of a diff, with a Secret's data masked."""
    if kind != "Secret":
        return before, after
    hidden = masked(*((side or {}).get("data") for side in (before, after)))
    old, new = (side and {**side, "data": data} for side, data in zip((before, after), hidden))
    return old, new


def comparable(manifest: Object) -> Object:
    """Return the fields that a manifest sets, in the places where a live object has them."""
    wanted = {key: value for key, value in manifest.items() if key not in ("apiVersion", "kind", "status")}
    wanted["metadata"] = {key: value for key, value in manifest["metadata"].items() if key in ("labels", "annotations")}
    if manifest["kind"] == "Secret" and "stringData" in wanted:
        plain = {key: "" if value is None else str(value) for key, value in (wanted.pop("stringData") or {}).items()}
        wanted["data"] = {**(wanted.get("data") or {}), **encoded(plain)}
    if wanted.get("aggregationRule"):
        wanted.pop("rules", None)
    return wanted


def _as_seen(wanted: Any, live: Any, key: str, *, quantities: bool) -> Any:
    """Return the part of the live value that the wanted one sets, spelt like it wherever both mean the same."""
    if wanted is None or (not wanted and (not live or key in _ASSIGNED_KEYS)):
        return wanted
    if isinstance(wanted, dict) and (live is None or isinstance(live, dict)):
        seen = {
            name: _as_seen(value, (live or {}).get(name), name, quantities=quantities or name in _QUANTITY_KEYS)
            for name, value in wanted.items()
        }
        return live if live is None and seen != wanted else seen
    if isinstance(wanted, list) and isinstance(live, list):
        live = _named_in(wanted, live)
        return [_as_seen(w, item, key, quantities=quantities) for w, item in zip(wanted, live)] + live[len(wanted) :]
    if quantities and as_quantity(wanted) is not None and as_quantity(wanted) == as_quantity(live):
        return wanted
    return live


def _named_in(wanted: list[Any], live: list[Any]) -> list[Any]:
    """Drop other writers' items from a list that merges by name, such as containers, since no apply removes them."""
    if not merges_by_name(wanted):
        return live
    names = [item["name"] for item in wanted]
    kept = [item for item in live if isinstance(item, dict) and item.get("name") in names]
    return kept if len(set(names)) < len(names) else sorted(kept, key=lambda item: names.index(item["name"]))
