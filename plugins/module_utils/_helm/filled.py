"""Internal: values that a Job or a controller filled in, which Helm's next upgrade would reset to the manifest's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Callable

from .._core.data import Object, to_quoted_yaml
from .._core.run import Change
from .._kube.client import Kube
from .._kube.compare import comparable, drift
from .._kube.fields import FieldPath, differing_fields, field_at, fields_of
from .._kube.objects import name_of
from .post_renderer import Edit
from .release import Release, Rendering, base_revision

IsAccepted = Callable[[Change, FieldPath], bool]
"""Says whether one field of an object's drift is to stay."""

# "Cg==" is a line break in base64, used for API servers that refused an empty bundle.
EMPTY_BUNDLES = (None, "", "Cg==")
_DATA = ("data", "binaryData")


def placeholders(manifest: Object, rendering: Release | Rendering) -> list[FieldPath]:
    """List the fields that a manifest leaves empty for someone else to fill."""
    fields, kind = fields_of(comparable(manifest)), manifest["kind"]
    found = [path for path, value in fields.items() if path[-1] == "caBundle" and value in EMPTY_BUNDLES]
    # Without a Job to fill it, an empty value in a ConfigMap is an ordinary setting.
    has_jobs = (each["kind"] in ("Job", "CronJob") for each in [*rendering.manifests, *rendering.hooks])
    if kind == "Secret" or (kind == "ConfigMap" and any(has_jobs)):
        found += [path for path, value in fields.items() if path[0] in _DATA and path[1:] and value in (None, "")]
    # Helm would read a null as a request to delete every key.
    return found + [(key,) for key in _DATA if kind in ("Secret", "ConfigMap") and manifest.get(key, {}) is None]


def edits_that_keep_values(
    kube: Kube, revisions: Sequence[Release], upcoming: Rendering, is_accepted: IsAccepted
) -> Iterator[Edit]:
    """Yield the edits to Helm's old and new manifests after which it leaves filled values alone."""
    since_base = [each for each in revisions if each.revision >= base_revision(revisions).revision]
    for manifest in upcoming.manifests if revisions else []:
        release = revisions[-1]
        identity = release.identity(manifest)
        earlier = [each.by_identity[identity] for each in since_base if identity in each.by_identity]
        live = release.live_object(kube, manifest)[1] if earlier else None
        if not live:
            continue
        wanted, declared = comparable(manifest), [comparable(each) for each in earlier]
        # A value that an earlier revision declared was not filled in by others: the author is removing it.
        paths = [
            path
            for path in [*placeholders(manifest, upcoming), *_dropped_placeholders(earlier[-1], manifest, release)]
            if not any(_is_set_to(field_at(each, path), field_at(live, path)) for each in declared)
        ]
        if sides := drift(earlier[-1], live):
            paths += [
                path
                for path in differing_fields(*sides)
                if is_accepted(release.repair_of(earlier[-1], sides), path)
                and all(field_at(each, path) == field_at(wanted, path) for each in declared)
            ]
        namespaces = [identity[1], ""] if identity[1] == release.namespace else [identity[1]]
        for path in dict.fromkeys(paths):
            for place, value in _keeping(manifest["kind"], path, field_at(live, path)):
                yield Edit(manifest["kind"], namespaces, name_of(manifest), place, value)


def _dropped_placeholders(earlier: Object, manifest: Object, release: Release) -> list[FieldPath]:
    """List the keys that the author no longer leaves empty, which Helm would delete with what was filled in."""
    wanted = comparable(manifest)
    dropped = [path for path in placeholders(earlier, release) if path[0] in _DATA and field_at(wanted, path) is None]
    # Helm would read a missing mapping as a request to delete every key.
    return dropped + [path[:1] for path in dropped if path[0] not in manifest]


def _is_set_to(declared: Any, live: Any) -> bool:
    return bool(declared) and declared == live


def _keeping(kind: str, path: FieldPath, live: Any) -> list[tuple[FieldPath, str | None]]:
    if live is None:
        return []
    if kind not in ("Secret", "ConfigMap") or path[0] not in _DATA:
        return [(path, to_quoted_yaml(live))]
    # These are omitted, so that Helm's history gets no copy of them.
    return [(path, None), *([(("stringData", *path[1:]), None)] if path[1:] else [])]
