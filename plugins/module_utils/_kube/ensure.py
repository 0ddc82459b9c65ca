"""Internal: read, compare, write. One comparison gives the change, the diff and check mode."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

from .._core.data import Object, dig, merge
from .._core.errors import Failure
from .._core.names import OURS
from .._core.run import Run, Subject
from .client import Kube
from .compare import drift, printable
from .conflicts import retry_conflicts
from .kinds import NAMESPACE, VOLUME_CLAIM, Kind
from .objects import is_terminating, name_of, namespace_of


class Patch(NamedTuple):
    """Holds the two sides of a diff, and the merge patch that leads from one to the other."""

    before: Any
    after: Any
    body: Object


def ensure_patched(
    kube: Kube, run: Run, kind: Kind, name: str, plan: Callable[[Object], Patch | None], subject: Subject | None = None
) -> bool:
    """Edit a cluster-wide object, and say whether it differed. One that is missing is planned for as `{}`."""
    patches = []

    def changes_for(live: Object) -> Object | None:
        patches.append(patch := plan(live))
        return patch.body if patch and patch.before != patch.after and not run.check_mode else None

    kube.edit(kind, name, None, changes_for)
    patch = patches[-1] if patches else plan({})
    if not patch or patch.before == patch.after:
        return False
    run.change(subject or kind.subject(name), patch.before, patch.after)
    return True


def metadata_patch(live: Object, section: str, wanted: Object) -> Patch:
    """Plan to set some labels or annotations. None removes one."""
    found = dig(live, f"metadata.{section}", {})
    return Patch({key: found.get(key) for key in wanted}, wanted, {"metadata": {section: wanted}})


def ensure_applied(kube: Kube, run: Run, kind: Kind, manifest: Object) -> None:
    """Set the manifest's fields and leave any others alone."""
    name, namespace = name_of(manifest), namespace_of(manifest)
    live = kube.get(kind, name, namespace)
    sides = drift(manifest, live) if live else printable(kind.name, None, manifest)
    if sides and run.change(kind.subject(name, namespace), *sides):
        kube.apply(kind, manifest)


def ensure_spec(kube: Kube, run: Run, kind: Kind, manifest: Object) -> None:
    """Make the spec exactly the manifest's, for objects that an added field could disable."""
    name, namespace = name_of(manifest), namespace_of(manifest)

    def attempt() -> None:
        live = kube.get(kind, name, namespace)
        if live and live["spec"] == manifest["spec"]:
            return
        if not run.check_mode:
            write_whole(kube, kind, manifest, live)
        run.change(kind.subject(name, namespace), live and live["spec"], manifest["spec"])

    retry_conflicts(attempt)


def write_whole(kube: Kube, kind: Kind, manifest: Object, live: Object | None) -> None:
    """Create an object, or replace all of the live one but the metadata that others added."""
    if live:
        kube.replace(kind, {**manifest, "metadata": merge(live["metadata"], manifest["metadata"])})
    else:
        kube.create(kind, manifest)


def ensure_deleted(kube: Kube, run: Run, kind: Kind, live: Object | None) -> None:
    if live and not is_terminating(live):
        subject = kind.subject(name_of(live), namespace_of(live))
        if run.change(subject, {"name": name_of(live)}, None, destroys=kind in (NAMESPACE, VOLUME_CLAIM)):
            kube.delete(kind, live)


def ensure_namespace(kube: Kube, run: Run, name: str, labels: Object | None = None) -> None:
    """Create a namespace, marked as ours, unless there is one."""
    live = kube.get(NAMESPACE, name)
    if live and is_terminating(live):
        raise Failure(f"namespace {name} is being deleted", "wait until it is gone and run again.")
    manifest = NAMESPACE.new(name, metadata={"labels": {**OURS, **(labels or {})}})
    is_planned = any(change.subject == NAMESPACE.subject(name) for change in run.changes)
    if not live and not is_planned and run.change(NAMESPACE.subject(name), None, manifest):
        kube.apply(NAMESPACE, manifest)
