"""Internal: an App as a Helm release."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from pathlib import Path
from typing import Callable

from .._core.data import Object, dig, load_documents, merge
from .._core.errors import Failure
from .._core.run import Deadline, Subject
from .._helm.chart import Chart, ChartFiles
from .._helm.editing import editing_flags
from .._helm.faults import HelmError
from .._helm.filled import EMPTY_BUNDLES, IsAccepted, edits_that_keep_values, placeholders
from .._helm.post_renderer import Edit
from .._helm.program import Helm
from .._helm.release import Release, Rendering, base_revision, find_release, objects_in, open_revisions
from .._kube.api_error import ApiError
from .._kube.client import Kube
from .._kube.fields import field_at, without_fields
from .._kube.kinds import NAMESPACE, POD, SECRET, VOLUME_CLAIM
from .._kube.objects import annotations_of, labels_of, name_of, namespace_of
from .accepted import Drift
from .child import DEFINITION_LABEL, OWNER_LABEL, Installed
from .data_objects import holding_data, reference_of, references_of
from .documents import yaml_fault
from .health import JOB, TaskFailure, explain, has_failed, object_gates
from .kept_tracker import KeptTracker, contested
from .preview import Preview
from .render import SyntaxFault, digest_of, template_fault, write_chart

with contextlib.suppress(ImportError):
    import yaml

_GENERATED = "stack-manifests"
_DESCRIPTION = "Deployed by a Stack"
_MOST_REVISIONS = 10
_PREVIEW_SECONDS = 60
_CONVERSION_BUNDLE = ("spec", "conversion", "webhook", "clientConfig", "caBundle")


@dataclass(frozen=True)
class HelmChild:
    name: str
    namespace: str
    where: str
    chart: Chart | None
    manifests: str = field(repr=False)
    """The template of a generated chart, used if `chart` is None."""
    parameters: Object = field(repr=False)
    values: tuple[str, ...] = field(repr=False)
    """YAML texts that override the parameters. Helm parses them, since its YAML differs from Python's in corners."""
    wait: bool = True
    refresh_crds: bool = False
    flags: tuple[str, ...] = ()

    @property
    def destination(self) -> str:
        return self.namespace

    @property
    def subject(self) -> Subject:
        return Subject("release", f"{self.namespace}/{self.name}")

    @cached_property
    def digest(self) -> str:
        """Hash the definition, leaving out the repository so that moving to a mirror redeploys nothing."""
        chart = self.chart and [self.chart.name, self.chart.version]
        files = self.chart and self.chart.path and ChartFiles(Path(self.chart.path)).digest
        return digest_of([files or chart, self.manifests, self.parameters, self.values])

    def view(self, helm: Helm) -> Object:
        values = reduce(merge, (parse_values(f"{self.where}config.values", t) for t in self.values), self.parameters)
        if self.chart:
            version = helm.fetch(self.chart).version if self.chart.path else self.chart.version
            return {"chart": self.chart.name, "version": version, "values": values}
        return {"objects": _by_name(self._objects(helm))}

    def _objects(self, helm: Helm) -> list[Object]:
        where, text = f"{self.where}config.manifests", self.manifests
        try:
            if "{{" in text:
                text = helm.template(self.name, self.namespace, self._chart(helm), self.parameters, *self._files(helm))
            objects = objects_in(text)
        except HelmError as error:
            message = f"{where} cannot be rendered: {template_fault(error)}"
            if "Error: parse error" in error.output:
                raise SyntaxFault(message) from None
            # Without the cluster, a template that asks about it may fail for no fault of its own.
            if re.search(r"\blookup\b|\.Capabilities", text):
                return []
            raise Failure(message) from None
        except (yaml.YAMLError, ValueError) as error:
            raise Failure(where + yaml_fault(error)) from None
        if not all(dig(item, key) for item in objects for key in ("apiVersion", "kind", "metadata")):
            raise Failure(f"{where} holds a document without apiVersion, kind or metadata", "complete it.")
        return objects

    def observe(self, kube: Kube) -> Installed | None:
        release = find_release(kube, self.name, self.namespace)
        if not release or release.status == "uninstalled":
            return None
        faults = [] if release.status == "deployed" else [f"the release is {release.status}"]
        faults += [] if faults or release.description == _DESCRIPTION else ["it was upgraded or rolled back by hand"]
        faults += [f"Job {name_of(job)} failed" for job in _jobs(kube, release) if self.wait and has_failed(job)]
        hooks = release.running_hooks
        return Installed(
            labels=labels_of(release.secret),
            fault=", ".join(faults),
            gates=list(object_gates(kube, release.manifests, self.namespace)) if self.wait else [],
            namespaces=set(),
            view=lambda: _view(release),
            drift=lambda: [
                Drift(change, placeholders(each, release)) for each, change in release.drifted_objects(kube)
            ],
            objects=lambda: release.manifests,
            running_hooks=hooks,
            is_past_objects=any("pre-" not in _hook_events(hook) for hook in hooks),
        )

    def preview(self, kube: Kube, helm: Helm) -> Preview | None:
        # A dry run may need what an earlier task is about to install.
        with contextlib.suppress(Failure):
            return self._preview(kube, helm, Deadline(_PREVIEW_SECONDS), retry=False)
        return None

    def _preview(self, kube: Kube, helm: Helm, deadline: Deadline, *, retry: bool) -> Preview:
        source = (self.name, self.namespace, self._chart(helm), self.parameters)
        try:
            upcoming = helm.dry_run(*source, deadline, *self._files(helm), *self.flags, retry=retry)
        except HelmError as error:
            if not contested(error):
                raise
            # The object may be one that another task is about to hand over. Without the cluster, Helm does not mind.
            objects = objects_in(helm.template(*source, *self._files(helm)))
            upcoming = Rendering(
                [each for each in objects if not _hook_events(each)], list(filter(_hook_events, objects))
            )
        return Preview(self.namespace, open_revisions(kube, self.name, self.namespace), upcoming)

    def deploy(
        self,
        kube: Kube,
        helm: Helm,
        labels: dict[str, str],
        deadline: Deadline,
        *,
        retry: bool,
        is_accepted: IsAccepted,
        tracker: KeptTracker,
    ) -> None:
        chart = self._chart(helm)
        helm.fetch(chart)
        helm.unstick(self.name, self.namespace, deadline)
        revisions = open_revisions(kube, self.name, self.namespace)
        release = revisions[-1] if revisions else None
        jobs = list(_jobs(kube, release)) if release else []
        for job in jobs:
            if retry or has_failed(job):
                kube.delete(JOB, job)
        if release and OWNER_LABEL in labels_of(release.secret):
            self._clear_failed_install(kube, helm, release, deadline, tracker)
        if self.refresh_crds:
            _apply_crds(kube, helm.fetch(chart))
        if not release:
            self._create_namespace(kube)
        flags = [*self._files(helm), *self.flags, f"--description={_DESCRIPTION}", f"--history-max={_MOST_REVISIONS}"]
        flags += [f"--labels={key}={value}" for key, value in labels.items()]

        def install() -> None:
            edits = self._protect(kube, helm, deadline, revisions, is_accepted, tracker)
            helm.install(
                self.name, self.namespace, chart, self.parameters, deadline, *flags, *editing_flags(helm, edits)
            )

        try:
            self._taking_over(tracker, partial(_replacing_jobs, kube, jobs, install))
        except HelmError as error:
            lines = [str(error), *self._explain_own_namespace(error), *self._explain_hooks(kube)]
            raise TaskFailure("DeployFailed", "\n".join(lines)) from None
        except TaskFailure:
            # A refused pod stops Helm before it can record the failure.
            helm.unstick(self.name, self.namespace, deadline)
            raise

    def _protect(
        self,
        kube: Kube,
        helm: Helm,
        deadline: Deadline,
        revisions: list[Release],
        is_accepted: IsAccepted,
        tracker: KeptTracker,
    ) -> list[Edit]:
        """Keep Helm from deleting data and from resetting filled values. Return the edits that its manifests need."""
        if find_release(kube, self.name, self.namespace):
            preview: Preview | None = self._preview(kube, helm, deadline, retry=True)
        else:
            # The dry run of an install fails if the chart uses its own CRDs, and it can drop nothing.
            preview = self.preview(kube, helm) if revisions or tracker.is_upgrade else None
        if not preview:
            return []
        preview.replaced_hooks(kube, tracker.confirmed)
        dropped = preview.dropped(kube)
        tracker.keep(dropped)
        give_up(kube, self.name, self.namespace, dropped)
        edits = list(edits_that_keep_values(kube, revisions, preview.upcoming, is_accepted))
        if preview.revisions:
            base_revision(open_revisions(kube, self.name, self.namespace)).edit(kube, edits)
        return edits

    def _taking_over(self, tracker: KeptTracker, install: Callable[[], None]) -> None:
        """Install, adopting the kept objects that the release declares. Helm's error names only one at a time."""
        while True:
            try:
                return install()
            except HelmError as error:
                if not tracker.hand_over(error, self.name, self.namespace):
                    raise

    def _create_namespace(self, kube: Kube) -> None:
        """Create the namespace. Helm's --create-namespace takes a third of an install's time even if it exists."""
        if kube.get(NAMESPACE, self.namespace):
            return
        try:
            kube.create(NAMESPACE, NAMESPACE.new(self.namespace, metadata={"labels": {"name": self.namespace}}))
        except ApiError as error:
            # A conflict means that another task created it first.
            if error.status != 409:
                raise

    def _clear_failed_install(
        self, kube: Kube, helm: Helm, release: Release, deadline: Deadline, tracker: KeptTracker
    ) -> None:
        """Clear a failed first install, or Helm would upgrade it and skip the install hooks that gate the task."""
        if release.status == "deployed" or not any("-install" in _hook_events(hook) for hook in release.hooks):
            return
        history = kube.find(SECRET, self.namespace, labels=f"owner=helm,name={self.name}")
        if any(labels_of(record)["status"] in ("deployed", "superseded") for record in history):
            return
        if labels_of(release.secret).get(DEFINITION_LABEL) != self.digest:
            held = holding_data(kube, references_of(release.manifests, self.namespace))
            # A confirmed claim goes at once, since the correction may be in a field that cannot change.
            to_delete = [name for name in held if name in tracker.confirmed and held[name]["kind"] == VOLUME_CLAIM.name]
            kept = {name: live for name, live in held.items() if name not in to_delete}
            tracker.keep(kept)
            release.strip_namespaces(kube)
            give_up(kube, self.name, self.namespace, kept)
            helm.uninstall(self.name, self.namespace, deadline)
            return
        # The objects stay, volumes and namespaces too, and the new install takes them over.
        for record in history:
            kube.delete(SECRET, record)

    def _explain_own_namespace(self, error: HelmError) -> Iterator[str]:
        if f'Namespace "{self.namespace}" in namespace "" exists and cannot be imported' in error.output:
            fix = "take that Namespace out of the App, or give the release another namespace"
            yield f"A release's namespace is created before it and cannot be one of its objects; {fix}."

    def _explain_hooks(self, kube: Kube) -> Iterator[str]:
        release = find_release(kube, self.name, self.namespace)
        for hook in release.hooks if release else []:
            kind = {"Job": JOB, "Pod": POD}.get(hook["kind"])
            name = dig(hook, "metadata.name")
            live = kind and name and kube.get(kind, name, namespace_of(hook) or self.namespace)
            if live and not dig(live, "status.succeeded") and dig(live, "status.phase") != "Succeeded":
                yield f"Hook {hook['kind']} {name_of(hook)} did not succeed.\n{explain(kube, live)}".strip()

    def _chart(self, helm: Helm) -> Chart:
        # The include shares the first line, so that Helm's line numbers are the author's.
        template = '{{ include "gpufleet.whole" .Values }}' + self.manifests
        return self.chart or Chart(path=str(write_chart(helm, _GENERATED, template)))

    def _files(self, helm: Helm) -> Iterator[str]:
        for text in self.values:
            path = helm.folder() / "values.yaml"
            path.write_text(text, encoding="utf-8")
            yield f"--values={path}"


def give_up(kube: Kube, name: str, namespace: str, references: Collection[str]) -> None:
    """Make Helm forget these objects of a release, so that it never deletes them."""
    for release in open_revisions(kube, name, namespace) if references else []:
        release.give_up(kube, lambda manifest: reference_of(manifest, namespace) in references)


def parse_values(where: str, text: str) -> Object:
    try:
        documents = load_documents(text)
    except (yaml.YAMLError, ValueError) as error:
        raise Failure(f"{where}, once rendered{yaml_fault(error)}") from None
    if not all(isinstance(document, dict) for document in documents):
        raise Failure(f"{where} does not render to a mapping", "write it as Helm values.")
    return reduce(merge, documents, {})


def _by_name(objects: list[Object]) -> Object:
    return {f"{item['kind']} {dig(item, 'metadata.name')}": item for item in objects}


def _view(release: Release) -> Object:
    if release.chart_name == _GENERATED:
        return {"objects": _by_name([*release.manifests, *release.hooks])}
    return {"chart": release.chart_name, "version": release.chart_version, "values": release.values}


def _hook_events(hook: Object) -> str:
    return annotations_of(hook).get("helm.sh/hook", "")


def _jobs(kube: Kube, release: Release) -> Iterator[Object]:
    for manifest in release.manifests:
        if (manifest["apiVersion"], manifest["kind"]) == (JOB.api_version, JOB.name):
            yield from filter(None, [kube.get(JOB, name_of(manifest), namespace_of(manifest) or release.namespace)])


def _replacing_jobs(kube: Kube, jobs: list[Object], install: Callable[[], None]) -> None:
    """Install, and replace any Job that has changed, since a Job cannot be edited. The new Job runs again."""
    try:
        install()
    except HelmError as error:
        changed = [job for job in jobs if f'Job.batch "{name_of(job)}" is invalid' in error.output]
        if not changed or "field is immutable" not in error.output:
            raise
        for job in changed:
            kube.delete(JOB, job)
        install()


def _apply_crds(kube: Kube, chart: ChartFiles) -> None:
    """Apply the chart's crds folder, which Helm installs once and never upgrades."""
    for manifest in chart.crds:
        kind = kube.kind(manifest["apiVersion"], manifest["kind"])
        if kind:
            filled_by_others = [_CONVERSION_BUNDLE] if field_at(manifest, _CONVERSION_BUNDLE) in EMPTY_BUNDLES else []
            kube.apply(kind, without_fields(manifest, [("status",), *filled_by_others]))
