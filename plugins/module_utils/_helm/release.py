"""Internal: Helm's release records, read through the API so that an idle run never starts Helm."""

from __future__ import annotations

import base64
import gzip
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from .._core.data import Object, dig, load_documents, merge, to_quoted_yaml, without_nulls
from .._core.errors import Failure
from .._core.names import DOMAIN, MANAGED_BY_LABEL, SYNCED_LABEL
from .._core.run import Change, Subject
from .._kube.api_error import ApiError
from .._kube.client import Kube
from .._kube.compare import drift
from .._kube.conflicts import retry_conflicts
from .._kube.kinds import NAMESPACE, SECRET, Kind
from .._kube.objects import (
    annotations_of,
    encoded,
    is_terminating,
    items_of,
    labels_of,
    name_of,
    namespace_of,
    secret_data,
)
from .leftovers import without_leftovers
from .post_renderer import Edit, as_rendered, documents_of, edited

DIGEST_LABEL = f"{DOMAIN}/digest"
"""The label on every release that we installed. It holds the digest of a local chart, or NO_DIGEST."""
NO_DIGEST = "none"


@dataclass(frozen=True)
class Rendering:
    """The objects that a chart renders to."""

    manifests: list[Object]
    hooks: list[Object]


@dataclass(frozen=True)
class Release:
    """One revision of a release, read from the Secret in which Helm stores it."""

    secret: Object

    @cached_property
    def _record(self) -> Object:
        return dict(json.loads(gzip.decompress(base64.b64decode(secret_data(self.secret)["release"]))))

    @property
    def name(self) -> str:
        return labels_of(self.secret)["name"]

    @property
    def namespace(self) -> str:
        return str(namespace_of(self.secret))

    @property
    def revision(self) -> int:
        return int(labels_of(self.secret)["version"])

    @property
    def status(self) -> str:
        return labels_of(self.secret)["status"]

    @property
    def description(self) -> str:
        """Return the revision's description, which the next revision does not inherit as it does the labels."""
        return str(dig(self._record, "info.description", ""))

    @property
    def is_ours(self) -> bool:
        return DIGEST_LABEL in labels_of(self.secret)

    @property
    def chart_name(self) -> str:
        return str(dig(self._record, "chart.metadata.name"))

    @property
    def chart_version(self) -> str:
        return str(dig(self._record, "chart.metadata.version"))

    @property
    def chart_digest(self) -> str:
        return labels_of(self.secret).get(DIGEST_LABEL, NO_DIGEST)

    @property
    def values(self) -> Object:
        return dict(self._record.get("config") or {})

    @property
    def default_values(self) -> Object:
        return dict(dig(self._record, "chart.values", {}))

    @property
    def effective_values(self) -> Object:
        return merge(self.default_values, self.values)

    @cached_property
    def manifests(self) -> list[Object]:
        """Return the release's objects as the chart rendered them, without hooks."""
        return objects_in(as_rendered(self._manifest_text))

    @property
    def applied_manifests(self) -> list[Object]:
        """Return the release's objects as Helm sees them, after the edits that keep filled values."""
        return objects_in(self._manifest_text)

    @property
    def _manifest_text(self) -> str:
        return str(self._record.get("manifest") or "")

    @cached_property
    def by_identity(self) -> dict[tuple[str, str, str], Object]:
        return {self.identity(each): each for each in self.manifests}

    @cached_property
    def hooks(self) -> list[Object]:
        return _hooks_of(self._record)

    @property
    def running_hooks(self) -> list[Object]:
        """Return the objects of the hook that a pending install or upgrade has started last."""
        hooks = (self._record.get("hooks") or []) if self.status.startswith("pending-") else []
        return _hooks_of({"hooks": [hook for hook in hooks if dig(hook, "last_run.phase") == "Running"]})

    def live_objects(self, kube: Kube) -> Iterator[tuple[Object, Kind | None, Object | None]]:
        """Yield each manifest, with its kind and the live object if the cluster has them."""
        for manifest in self.manifests:
            yield (manifest, *self.live_object(kube, manifest))

    def drift(self, kube: Kube) -> Iterator[Change]:
        """Yield the repair of each object that was edited or deleted outside Helm, other than an expired Job."""
        return (change for _manifest, change in self.drifted_objects(kube))

    def drifted_objects(self, kube: Kube) -> Iterator[tuple[Object, Change]]:
        for manifest, _kind, live in self.live_objects(kube):
            if not live and dig(manifest, "spec.ttlSecondsAfterFinished") is not None:
                continue
            sides = drift(manifest, live) if live else (None, {"name": name_of(manifest)})
            if sides:
                yield manifest, self.repair_of(manifest, sides)

    def repair_of(self, manifest: Object, sides: tuple[Any, Any]) -> Change:
        kind, name, release = manifest["kind"], name_of(manifest), f"{self.namespace}/{self.name}"
        return Change(Subject(kind, name, f"{kind} {name} of release {release}", release), *sides)

    def prune(self, kube: Kube, earlier: Sequence[Release]) -> None:
        """Delete what only earlier revisions have. Helm reports success even if it could not."""
        if not earlier:
            return
        own = self.by_identity
        dropped = {self.identity(each): each for release in earlier for each in release.manifests}
        found = [self.live_object(kube, manifest) for identity, manifest in dropped.items() if identity not in own]
        left = [(kind, live) for kind, live in found if kind and live and self._may_delete(live)]
        # Two manifests can mean one object, as when a namespace is given for a kind that has none.
        kept = {dig(each, "metadata.uid") for *__, each in self.live_objects(kube)} if left else set()
        for kind, item in left:
            if item["metadata"]["uid"] not in kept:
                kube.delete(kind, item)
        # An older failure was dealt with by the revision after it.
        last_good = max((release.revision for release in earlier if release.status == "deployed"), default=0)
        for failed in (each for release in earlier if release.revision > last_good for each in release.manifests):
            if own.get(self.identity(failed), failed) != failed:
                retry_conflicts(partial(self._prune_fields, kube, failed, own[self.identity(failed)]))

    def _prune_fields(self, kube: Kube, failed: Object, wanted: Object) -> None:
        kind, live = self.live_object(kube, wanted)
        # Helm adds these to every object, whatever its manifest says.
        marks = {"namespace": self.namespace, **ownership_marks(self.name, self.namespace)}
        pruned = without_leftovers(live, failed, merge(without_nulls(wanted), {"metadata": marks}))
        try:
            if kind and pruned != live:
                kube.replace(kind, pruned)
        except ApiError as error:
            if error.status != 422:
                raise
            kube.run.warn(f"{wanted['kind']} {name_of(wanted)} keeps fields of a failed revision; check it. {error}")

    def identity(self, manifest: Object) -> tuple[str, str, str]:
        return manifest["kind"], namespace_of(manifest) or self.namespace, name_of(manifest)

    def live_object(self, kube: Kube, manifest: Object) -> tuple[Kind | None, Object | None]:
        kind = kube.kind(manifest["apiVersion"], manifest["kind"])
        return kind, kube.get(kind, name_of(manifest), namespace_of(manifest) or self.namespace) if kind else None

    def _may_delete(self, live: Object) -> bool:
        marks = annotations_of(live)
        owner = (marks.get("meta.helm.sh/release-namespace"), marks.get("meta.helm.sh/release-name"))
        return owner == (self.namespace, self.name) and not is_kept(live) and not is_terminating(live)

    def mark_failed(self, kube: Kube) -> None:
        """Fail a revision that a killed Helm left pending; Helm refuses to go on until someone does."""
        self._rewrite(kube, {"info": {"status": "failed", "description": "Interrupted"}}, status="failed")

    def strip_namespaces(self, kube: Kube) -> None:
        """Remove the manifests' fields from the release's Namespaces, as an install that adopts them would not."""
        for manifest in self.manifests:
            if manifest["kind"] == NAMESPACE.name and not is_kept(manifest):
                retry_conflicts(partial(self._prune_fields, kube, manifest, NAMESPACE.new(name_of(manifest))))

    def give_up(self, kube: Kube, is_given_up: Callable[[Object], bool]) -> None:
        """Take objects out of this revision's record, so that neither an upgrade nor an uninstall deletes them."""
        if any(map(is_given_up, self.manifests)):
            text = "---".join(_without(document, is_given_up) for document in documents_of(self._manifest_text))
            # If the upgrade never comes, the description shows that the record no longer matches its chart.
            self._rewrite(kube, {"manifest": text, "info": {"description": "Gave up objects that hold data"}})

    def edit(self, kube: Kube, edits: Sequence[Edit]) -> None:
        """Give this revision the edits that the next one gets, so that Helm finds no difference in those fields."""
        text = edited(self._manifest_text, edits)
        if text != self._manifest_text:
            self._rewrite(kube, {"manifest": text})

    def _rewrite(self, kube: Kube, changes: Object, **labels: str) -> None:
        record = gzip.compress(json.dumps(merge(self._record, changes)).encode())
        data = encoded({"release": base64.b64encode(record).decode()})
        kube.patch(SECRET, self.secret, {"metadata": {"labels": labels}, "data": data})


def objects_in(text: str) -> list[Object]:
    return [item for each in load_documents(text) for item in items_of(each)]


def rendering_of(record: Object) -> Rendering:
    return Rendering(objects_in(record.get("manifest") or ""), _hooks_of(record))


def _hooks_of(record: Object) -> list[Object]:
    return [item for hook in record.get("hooks") or [] for item in load_documents(hook["manifest"])]


def _without(document: str, is_given_up: Callable[[Object], bool]) -> str:
    objects = objects_in(document)
    rest = [each for each in objects if not is_given_up(each)]
    return document if rest == objects else "\n" + "---\n".join(map(to_quoted_yaml, rest))


def ownership_marks(name: str, namespace: str) -> Object:
    """Return the metadata by which Helm knows an object as this release's."""
    return {
        "labels": {MANAGED_BY_LABEL: "Helm"},
        "annotations": {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": namespace},
    }


def base_revision(revisions: Sequence[Release]) -> Release:
    """Choose the revision that Helm compares an upgrade with."""
    return max(revisions, key=lambda each: (each.status == "deployed", each.revision))


def is_kept(item: Object) -> bool:
    return annotations_of(item).get("helm.sh/resource-policy", "").strip().lower() == "keep"


def find_release(kube: Kube, name: str, namespace: str) -> Release | None:
    return next(reversed(open_revisions(kube, name, namespace)), None)


def open_revisions(kube: Kube, name: str, namespace: str) -> list[Release]:
    """List the revisions whose objects may exist, oldest first. The others are not read: each holds a whole chart."""
    labels = f"owner=helm,name={name},status!=superseded,!{SYNCED_LABEL}"
    return sorted(map(Release, kube.find(SECRET, namespace, labels=labels)), key=lambda release: release.revision)


def false_revisions(kube: Kube, name: str, namespace: str) -> list[Object]:
    """List a tenant's synced Secrets that carry this release's labels. Helm would act on them as revisions."""
    return kube.find(SECRET, namespace, labels=f"owner=helm,name={name},{SYNCED_LABEL}")


def check_history_is_ours(kube: Kube, name: str, namespace: str) -> None:
    for secret in false_revisions(kube, name, namespace):
        raise Failure(
            f"Secret {namespace}/{name_of(secret)} comes from inside a vCluster, and Helm would take it for a revision "
            f"of release {name}",
            "delete it, there too, and run again.",
        )
