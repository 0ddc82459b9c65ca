"""Internal: repair drift in custom resources, which Helm patches only where two revisions differ."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any, Callable

from .._core.data import Object
from .._kube.api_error import ApiError
from .._kube.client import Kube
from .._kube.compare import drift, foreign_items
from .._kube.conflicts import retry_conflicts
from .._kube.kinds import Kind
from .._kube.objects import name_of
from .release import Release, base_revision

# Kubernetes' own API groups, besides those without a dot. Others end in k8s.io too, such as the Gateway API's.
_OWN_GROUPS = {
    f"{name}.k8s.io"
    for name in (
        *("admissionregistration", "apiextensions", "apiregistration", "certificates", "coordination", "discovery"),
        *("flowcontrol.apiserver", "networking", "node", "rbac.authorization", "resource", "scheduling", "storage"),
    )
}


@contextlib.contextmanager
def repairing_custom_resources(
    kube: Kube, earlier: Sequence[Release], upcoming: Callable[[], list[Object]]
) -> Iterator[None]:
    """Repair the drift that the upgrade in the block will not. Do so first, so that its hooks have the last word."""
    if not earlier:
        yield
        return
    release = base_revision(earlier)
    wanted = cache(lambda: {release.identity(each): each for each in upcoming()})

    def repair(client: Kube, manifest: Object) -> None:
        kind, live = release.live_object(client, manifest)
        sides = live and drift(manifest, live)
        if kind and live and sides:
            after = wanted().get(release.identity(manifest), {})
            _patch(client, kind, live, _skipped_by_helm(live, *sides, after))

    without_retries, postponed = copy.copy(kube), []
    without_retries.recovery_seconds = 0
    for manifest in filter(is_custom_resource, release.applied_manifests):
        try:
            retry_conflicts(partial(repair, without_retries, manifest))
        except ApiError as error:
            if not error.is_transient:
                raise
            # Its webhook may be down until this very upgrade brings it back.
            postponed.append(manifest)
    yield
    for manifest in postponed:
        retry_conflicts(partial(repair, kube, manifest))


def is_custom_resource(manifest: Object) -> bool:
    group = manifest["apiVersion"].rpartition("/")[0]
    return "." in group and group not in _OWN_GROUPS


def _patch(kube: Kube, kind: Kind, live: Object, changes: Object) -> None:
    try:
        if changes:
            # The cluster may still not know a field that it dropped.
            kube.patch(kind, live, changes, strict=False)
    except ApiError as error:
        if error.status not in (400, 403, 422):
            raise
        kube.run.warn(f"{kind.name} {name_of(live)} keeps fields that differ from its manifest; check it. {error}")


def _skipped_by_helm(live: Any, seen: Any, before: Object, after: Object) -> Object:
    """Return a merge patch of the values that both manifests share and the live object lacks."""
    live, seen = (each if isinstance(each, dict) else {} for each in (live, seen))
    changes: Object = {}
    for key, value in before.items():
        if key not in after or value == seen.get(key):
            continue
        if value and isinstance(value, dict) and isinstance(after[key], dict):
            inner = _skipped_by_helm(live.get(key), seen.get(key), value, after[key])
            changes.update({key: inner} if inner else {})
        elif value == after[key]:
            changes[key] = value + foreign_items(value, live.get(key)) if isinstance(value, list) else value
    return changes
