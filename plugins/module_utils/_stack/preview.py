"""Internal: what Helm would do to the objects of a release, found by a dry run."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from .._core.data import Object, dig
from .._core.effects import RESTARTS, STOPS, Effect
from .._helm.release import Release, Rendering, is_kept
from .._kube.client import Kube
from .._kube.compare import comparable
from .._kube.fields import fields_of
from .._kube.objects import annotations_of
from .data_objects import DEFINITION, holding_data, reference_of, references_of
from .health import TaskFailure

_WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet")


@dataclass(frozen=True)
class Preview:
    namespace: str
    revisions: Sequence[Release]
    """The revisions whose objects may exist, oldest first."""
    upcoming: Rendering

    def dropped(self, kube: Kube) -> dict[str, Object]:
        """Read the objects with data that the release has, and would no longer have."""
        before = references_of((each for release in self.revisions for each in release.manifests), self.namespace)
        return holding_data(kube, before - references_of(self.upcoming.manifests, self.namespace))

    def replaced_hooks(self, kube: Kube, confirmed: Collection[str]) -> list[str]:
        """Name the hooks with data that Helm would delete and recreate. None can be kept, so raise unless confirmed."""
        events = ["upgrade"] if self.revisions else []
        events += [] if any(release.status == "deployed" for release in self.revisions) else ["install"]
        hooks = [hook for hook in self.upcoming.hooks if _is_replaced(hook, events)]
        found = list(holding_data(kube, references_of(hooks, self.namespace)))
        for name in (name for name in found if name not in confirmed):
            fix = "make it an ordinary object or a hook of the first install only, or name it in confirm_delete"
            raise TaskFailure("DeleteNotConfirmed", f"{name} is a hook, which Helm would delete with its data; {fix}.")
        return found

    def effects(self) -> list[Effect]:
        """List the workloads whose pods Helm would replace or remove."""
        release, effects = self.revisions[-1], []
        upcoming = {release.identity(each): each for each in self.upcoming.manifests}
        for identity, was in release.by_identity.items():
            (kind, namespace, name), will_be = identity, upcoming.get(identity)
            is_replaced = dig(was, "spec.template") != dig(will_be, "spec.template")
            if kind in _WORKLOADS and is_replaced and (will_be or not is_kept(was)):
                effects.append(Effect(RESTARTS if will_be else STOPS, f"{kind} {namespace}/{name}"))
        return effects

    def changed_fields(self, kube: Kube) -> tuple[Object, Object]:
        """Return both sides of the fields in which the manifests change, by object. Nothing in them is masked."""
        release, kept = self.revisions[-1], self.dropped(kube)
        old, new = release.by_identity, {release.identity(each): each for each in self.upcoming.manifests}
        before: Object = {}
        after: Object = {}
        for identity in {**old, **new}:
            was, will_be = old.get(identity), new.get(identity)
            if was and not will_be and (is_kept(was) or reference_of(was, self.namespace) in kept):
                continue
            kind, namespace, name = identity
            title = f"{kind} {name}" if namespace == self.namespace else f"{kind} {namespace}/{name}"
            sides = _differences(was, will_be) if was and will_be else ({"exists": bool(was)}, {"exists": not was})
            if any(sides):
                before[title], after[title] = sides
        return before, after


def _differences(before: Object, after: Object) -> tuple[Object, Object]:
    old, new = (
        {".".join(path): value for path, value in fields_of(comparable(side)).items() if value not in (None, {})}
        for side in (before, after)
    )
    changed = {path for path in {**old, **new} if old.get(path) != new.get(path)}
    return {path: old[path] for path in changed & old.keys()}, {path: new[path] for path in changed & new.keys()}


def _is_replaced(hook: Object, events: Collection[str]) -> bool:
    marks = annotations_of(hook)
    policy = marks.get("helm.sh/hook-delete-policy", "before-hook-creation").lower()
    runs = any(f"-{event}" in marks.get("helm.sh/hook", "").lower() for event in events)
    # Helm never deletes a CRD that is a hook.
    return runs and "before-hook-creation" in policy and hook["kind"] != DEFINITION.name
