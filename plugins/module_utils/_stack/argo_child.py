"""Internal: an argoCDApplication task as an Application, for an Argo CD in the same cluster."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from .._core.data import Object, dig, merge
from .._core.names import OURS
from .._core.run import Change, Deadline, Run, Subject
from .._helm.filled import IsAccepted
from .._helm.program import Helm
from .._kube.client import Kube
from .._kube.compare import drift
from .._kube.kinds import Kind
from .._kube.objects import annotations_of, labels_of, name_of, namespace_of
from .._kube.wait import Wait, still_there
from .accepted import Drift
from .child import OWNER_LABEL, Installed
from .data_objects import KINDS, holding_data, references_of
from .health import Gate, TaskFailure
from .kept_tracker import KeptTracker
from .render import digest_of

APPLICATION = Kind("argoproj.io/v1alpha1", "Application", "applications")
_THIS_CLUSTER = "https://kubernetes.default.svc"
_FINALIZER = "resources-finalizer.argocd.argoproj.io"
_REFRESH = "argocd.argoproj.io/refresh"
_SYNC_OPTIONS = "argocd.argoproj.io/sync-options"
# Without IgnoreExtraneous, an object that is not pruned would keep its Application OutOfSync.
_NOT_PRUNED = {_SYNC_OPTIONS: "Prune=false", "argocd.argoproj.io/compare-options": "IgnoreExtraneous"}
NOT_DELETED = {_SYNC_OPTIONS: "Delete=false"}


@dataclass(frozen=True)
class ArgoChild:
    name: str
    namespace: str
    template: Object = field(repr=False)

    @property
    def destination(self) -> str:
        return str(dig(self.template, "spec.destination.namespace", "default"))

    @property
    def subject(self) -> Subject:
        return APPLICATION.subject(self.name, self.namespace)

    @cached_property
    def digest(self) -> str:
        return digest_of(self._manifest)

    @cached_property
    def _manifest(self) -> Object:
        spec = {"project": "default", **dig(self.template, "spec", {})}
        spec["destination"] = {"server": _THIS_CLUSTER, "namespace": self.destination}
        metadata = {key: dig(self.template, f"metadata.{key}", {}) for key in ("labels", "annotations")}
        # Without the finalizer, deleting the Application would leave all that it deployed.
        return APPLICATION.new(self.name, self.namespace, metadata={**metadata, "finalizers": [_FINALIZER]}, spec=spec)

    def view(self, helm: Helm) -> Object:
        return {"spec": self._manifest["spec"]}

    def observe(self, kube: Kube) -> Installed | None:
        live = kube.get(APPLICATION, self.name, self.namespace)
        if not live:
            return None
        sides = drift(self._manifest, live)
        failed = dig(live, "status.operationState.phase") in ("Failed", "Error") and _pending([live])
        return Installed(
            labels=labels_of(live),
            fault="its last sync failed" if failed else "",
            gates=[
                Gate(APPLICATION.api_version, APPLICATION.name, self.namespace, self.name, _pending, related=_unhealthy)
            ],
            namespaces={each["namespace"] for each in dig(live, "status.resources", []) if each.get("namespace")},
            view=lambda: {"spec": live["spec"]},
            drift=lambda: [Drift(Change(self.subject, *sides))] if sides else [],
            objects=lambda: resources_of(live, dropped=False),
        )

    def preview(self, kube: Kube, helm: Helm) -> None:
        """Return nothing, since only Argo CD can render an Application's source."""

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
        require_argo(kube)
        before = kube.get(APPLICATION, self.name, self.namespace)
        if before and before["spec"] != self._manifest["spec"]:
            add_options(kube, references_of(resources_of(before), self.destination), _NOT_PRUNED)
        # Ask for a refresh: if a field was only removed, nothing else tells the old spec's status from the new one's.
        metadata = {"labels": {**OURS, **labels}, "annotations": {_REFRESH: "normal"}}
        kube.apply(APPLICATION, merge(self._manifest, {"metadata": metadata}))
        policy = dig(self._manifest, "spec.syncPolicy", {})

        def sync(live: Object) -> Object | None:
            failed = dig(live, "status.operationState.phase") in ("Failed", "Error")
            # An automated sync is not tried again for a revision on which it has failed.
            if "operation" not in live and (retry or failed or policy.get("automated") is None):
                operation = {"sync": {"syncOptions": policy["syncOptions"]} if policy.get("syncOptions") else {}}
                return {"metadata": {"annotations": {_REFRESH: "hard"}}, "operation": operation}
            return None

        kube.edit(APPLICATION, self.name, self.namespace, sync)


def resources_of(app: Object, *, dropped: bool | None = None) -> list[Object]:
    """List an Application's objects by kind and name: all, or those that have or have not left its source."""
    return [
        {
            "apiVersion": "/".join(filter(None, [each.get("group"), each.get("version", "v1")])),
            "kind": each["kind"],
            "metadata": {"name": each["name"], "namespace": each.get("namespace")},
        }
        for each in dig(app, "status.resources", [])
        if dropped in (None, bool(each.get("requiresPruning")))
    ]


def add_options(kube: Kube, references: Iterable[str], options: Mapping[str, str]) -> None:
    """Annotate objects with Argo CD's options, beside those that they have."""

    def changes_for(live: Object) -> Object:
        marks = annotations_of(live)
        missing = {key: option for key, option in options.items() if option not in marks.get(key, "")}
        joined = {key: ",".join(filter(None, [marks.get(key), option])) for key, option in missing.items()}
        return joined and {"metadata": {"annotations": joined}}

    for live in holding_data(kube, references).values():
        kube.edit(KINDS[live["kind"]], name_of(live), namespace_of(live), changes_for)


def require_argo(kube: Kube) -> None:
    if not kube.kind(APPLICATION.api_version, APPLICATION.name):
        fix = "install Argo CD in this cluster, by an earlier task if you like"
        raise TaskFailure("ArgoCDNotFound", f"the cluster has no Argo CD Applications; {fix}.", phase="Blocked")


def _pending(items: list[Object]) -> str | None:
    """Describe why an Application is not ready, or return None. Degraded is no failure: it is often transient."""
    if not items:
        return "not found"
    app = items[0]
    asked = {key: app["spec"][key] for key in ("source", "sources", "destination") if key in app["spec"]}
    stale = drift(APPLICATION.new("", spec=asked), {"spec": dig(app, "status.sync.comparedTo", {})})
    sync, health = dig(app, "status.sync.status", "Unknown"), dig(app, "status.health.status", "Unknown")
    notes = [each.get("message") for each in dig(app, "status.conditions", [])]
    if stale or _REFRESH in annotations_of(app):
        return "; ".join(filter(None, ["Argo CD has not seen the change yet", *notes]))
    syncing = "operation" in app or dig(app, "status.operationState.phase") == "Running"
    if (sync, health) == ("Synced", "Healthy") and not syncing:
        return None
    notes += [dig(app, "status.health.message"), dig(app, "status.operationState.message")]
    notes += [
        f"{each.get('kind')} {each.get('name')}: {dig(each, 'health.message', 'Degraded')}"
        for each in dig(app, "status.resources", [])
        if dig(each, "health.status") == "Degraded"
    ][:3]
    return "; ".join(filter(None, [f"{'Syncing' if syncing else sync} and {health}", *notes]))


def _unhealthy(kube: Kube, app: Object) -> list[Object]:
    resources = dig(app, "status.resources", [])
    found = []
    for each in [each for each in resources if dig(each, "health.status") in ("Degraded", "Progressing")][:3]:
        kind = kube.kind("/".join(filter(None, [each.get("group"), each.get("version")])), each["kind"])
        found += [kube.get(kind, each["name"], each.get("namespace"))] if kind else []
    return list(filter(None, found))


def remove_application(kube: Kube, run: Run, owner: str, name: str, namespace: str, deadline: Deadline) -> None:
    live = kube.get(APPLICATION, name, namespace)
    if live and labels_of(live).get(OWNER_LABEL) == owner:
        kube.delete(APPLICATION, live)
        wait = Wait(run, f"Argo CD to remove {name}", deadline)
        wait.watch(kube, APPLICATION, namespace, still_there, name=name)
