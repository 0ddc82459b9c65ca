"""Internal: a tenant cluster as a VirtualClusterInstance, which vCluster Platform installs."""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import partial

from ..._core.data import Object, dig, merge, to_quoted_yaml, without_nulls
from ..._core.errors import Failure
from ..._core.names import OURS
from ..._core.run import Deadline, Run, Subject
from ..._core.secrecy import screened
from ..._kube.client import Kube
from ..._kube.conflicts import retry_conflicts
from ..._kube.ensure import ensure_deleted
from ..._kube.kinds import Kind
from ..._kube.objects import annotations_of, is_ours, is_terminating
from ..._kube.wait import Wait, still_there
from ..vcluster import rules
from ..vcluster.install import kubernetes_version_of
from ..vcluster.request import DEFAULT_CHART_VERSION, DEFAULT_REPOSITORY
from ..vcluster.values import default_values, with_user_values
from .instance_request import InstanceRequest
from .instance_status import (
    INSTANCE,
    SLEEP,
    UNTIL_RESUMED,
    describe_instance,
    is_paused,
    issue_kubeconfig,
    parsed,
    release_of,
    state_of,
)
from .project import API, project_namespace

_TEMPLATE = Kind(API, "VirtualClusterTemplate", "virtualclustertemplates", namespaced=False)
# The status has no observedGeneration, and some changes leave it as it is.
_NOTICE_SECONDS = 10


@dataclass(frozen=True)
class Instance:
    kube: Kube
    run: Run
    request: InstanceRequest
    namespace: str
    """The project's namespace."""

    @classmethod
    def of(cls, kube: Kube, run: Run, request: InstanceRequest) -> Instance:
        return cls(kube, run, request, project_namespace(kube, request.project))

    @property
    def name(self) -> str:
        return self.request.cluster.name

    @property
    def subject(self) -> Subject:
        return INSTANCE.subject(self.name, self.namespace)

    def ensure_present(self, deadline: Deadline, *, wait: bool, with_kubeconfig: bool) -> Object:
        live = retry_conflicts(self._write)
        if live and wait and not self.run.check_mode:
            live = self._await_phase(live, "Ready", deadline)
        is_known = not self.run.changes or (wait and not self.run.check_mode)
        ready = is_known and dig(live, "status.phase") == "Ready"
        described = describe_instance(self.kube, self.request.project, live or {})
        result = {key: described[key] for key in ("endpoint", "chart_version", "kubernetes_version")}
        if with_kubeconfig and ready and live and not self.run.check_mode:
            result["kubeconfig"] = issue_kubeconfig(self.kube, live, self.request.kubeconfig_ttl)
        return {"namespace": self.request.cluster.namespace, "ready": ready, **result}

    def ensure_paused(self, deadline: Deadline, *, wait: bool) -> Object:
        def attempt() -> Object:
            live = self._own()
            if not live:
                raise Failure(f"there is no {self.subject} to pause", "create it first.")
            if annotations_of(live).get(f"{SLEEP}force-duration") == "0":
                return live
            if not self.run.check_mode:
                live = self.kube.patch(INSTANCE, live, {"metadata": {"annotations": UNTIL_RESUMED}})
            self.run.change(self.subject, {"state": "present"}, {"state": "paused"})
            return live

        live = retry_conflicts(attempt)
        if wait and not self.run.check_mode:
            self._await_phase(live, "Sleeping", deadline)
        return {"namespace": dig(live, "spec.clusterRef.namespace"), "ready": False}

    def ensure_absent(self, deadline: Deadline) -> Object:
        live = self._own()
        ensure_deleted(self.kube, self.run, INSTANCE, live)
        if live and not self.run.check_mode:
            wait = Wait(self.run, "the Platform to delete it", deadline)
            wait.watch(self.kube, INSTANCE, self.namespace, still_there, name=self.name)
        return {"namespace": self.request.cluster.namespace, "ready": False}

    def _own(self) -> Object | None:
        live = self.kube.get(INSTANCE, self.name, self.namespace)
        if dig(live, "spec.external"):
            raise Failure(f"{self.subject} only registers a cluster that Helm installed", "use engine: helm.")
        if live and not is_ours(live) and not self.request.cluster.adopt:
            raise Failure(f"{self.subject} was created by someone else", "turn on adopt to take it over.")
        return live

    def _write(self) -> Object | None:
        live = self._own()
        if live and is_terminating(live):
            raise Failure(f"{self.subject} is being deleted", "wait until it is gone and run again.")
        spec = self._spec(live)
        after = _view(merge(dig(live, "spec", {}), spec), paused=False)
        before = live and _view(live["spec"], paused=is_paused(live))
        if live and before == after and is_ours(live):
            return live
        reference = self.request.template_ref
        if reference and not self.kube.get(_TEMPLATE, reference["name"]):
            raise Failure(f"the Platform has no VirtualClusterTemplate {reference['name']}", "correct template_ref.")
        if live and not self.run.check_mode:
            metadata = {"labels": OURS, "annotations": _waking() if is_paused(live) else {}}
            live = self.kube.patch(INSTANCE, live, {"metadata": metadata, "spec": spec})
        elif not self.run.check_mode:
            body = INSTANCE.new(self.name, self.namespace, metadata={"labels": OURS}, spec=without_nulls(spec))
            live = self.kube.create(INSTANCE, body)
        self.run.change(self.subject, *_printable(before, after))
        return live

    def _spec(self, live: Object | None) -> Object:
        """Build the spec as a merge patch, which keeps what the Platform and its users add."""
        request = self.request
        place = {"cluster": request.host_cluster, "namespace": request.cluster.namespace}
        for key, wanted in place.items():
            if dig(live, f"spec.clusterRef.{key}", wanted) != wanted:
                current = dig(live, f"spec.clusterRef.{key}")
                raise Failure(
                    f"it is in {key} {current} and cannot move to {wanted}", f"ask for {current}, or delete it."
                )
        if live and bool(dig(live, "spec.templateRef")) != bool(request.template_ref):
            raise Failure("it cannot change between template_ref and its own values", "put that back, or delete it.")
        spec: Object = {"clusterRef": place}
        if request.owner:
            spec["owner"] = {key: request.owner.get(key) for key in ("user", "team")}
        if not request.template_ref:
            return {**spec, "template": {"helmRelease": self._release(release_of(live))}}
        reference = {key: request.template_ref.get(key) for key in ("name", "version")}
        parameters = to_quoted_yaml(request.parameters) if request.parameters else None
        return {**spec, "templateRef": reference, "parameters": parameters}

    def _release(self, installed: Object) -> Object:
        cluster = self.request.cluster
        old_values, old_version = parsed(dig(installed, "values")), dig(installed, "chart.version", "")
        if not old_values and "{{" in installed.get("values", ""):
            raise Failure(
                "its values are a Go template, so a change cannot be checked", "write them out on the Platform."
            )
        version = cluster.chart.version or old_version or DEFAULT_CHART_VERSION
        kubernetes = cluster.kubernetes_version or kubernetes_version_of(old_values)
        values = with_user_values(default_values(cluster, cluster.expose.host, kubernetes), cluster.values)
        if not kubernetes:
            del values["controlPlane"]["distro"]["k8s"]["image"]["tag"]
        rules.check_values(cluster, values)
        if installed:
            rules.check_fixed_settings(old_values, values)
        is_joinable = dig(values, "privateNodes.vpn.enabled") or dig(values, "controlPlane.endpoint")
        if cluster.isolation == "private" and cluster.expose.type == "cluster_ip" and not is_joinable:
            self.run.warn("Private nodes cannot reach a ClusterIP to join; set expose.")
        for what, old, new in (
            ("vCluster", old_version, version),
            ("Kubernetes", kubernetes_version_of(old_values), kubernetes),
        ):
            if old:
                rules.check_version_step(what, old, new)
        repository = None if cluster.chart.repo_url == DEFAULT_REPOSITORY else cluster.chart.repo_url
        name = None if cluster.chart.name == "vcluster" else cluster.chart.name
        return {"chart": {"name": name, "repo": repository, "version": version}, "values": to_quoted_yaml(values)}

    def _await_phase(self, written: Object, phase: str, deadline: Deadline) -> Object:
        wait = Wait(self.run, str(self.subject), deadline)
        if self.run.changes:
            notice = Deadline(min(_NOTICE_SECONDS, deadline.remaining / 2))
            wait.poll(partial(self._unnoticed, written, notice), longest_pause=0.5)

        def missing(items: list[Object]) -> str | None:
            if not items:
                raise Failure(f"someone deleted {self.subject}", "run again to create it.")
            state = state_of(items[0])
            if dig(items[0], "status.phase") == "Failed":
                raise Failure(f"{self.subject} is {state}. The Platform keeps trying", "run again once that is mended.")
            dozes = dig(items[0], "status.phase") == "Sleeping" and not self.run.changes
            return None if dig(items[0], "status.phase") == phase or dozes else state

        return wait.watch(self.kube, INSTANCE, self.namespace, missing, name=self.name)[0]

    def _unnoticed(self, written: Object, notice: Deadline) -> str | None:
        is_same = dig(self.kube.get(INSTANCE, self.name, self.namespace), "status") == written.get("status")
        return "the Platform has not seen the change yet" if is_same and notice.remaining else None


def _waking() -> Object:
    return {**dict.fromkeys(UNTIL_RESUMED), f"{SLEEP}last-activity": str(int(time.time()))}


def _view(spec: Object, *, paused: bool) -> Object:
    """Return the fields that we set, with YAML text parsed, so that its formatting does not count as a change."""
    view = {key: spec.get(key) for key in ("owner", "clusterRef", "templateRef")}
    view = without_nulls({**view, "chart": dig(spec, "template.helmRelease.chart")})
    texts = {"values": dig(spec, "template.helmRelease.values"), "parameters": spec.get("parameters")}
    return {
        **view,
        **{key: parsed(text) for key, text in texts.items() if text},
        "state": "paused" if paused else "present",
    }


def _printable(before: Object | None, after: Object) -> tuple[Object | None, Object]:
    """Return the two sides of a diff without what may be secret in values, parameters and the chart's login."""

    def private(view: Object) -> Object:
        return {key: view[key] for key in ("values", "parameters", "chart") if key in view}

    old, new = screened(private(before or {}), private(after))
    return before and {**before, **old}, {**after, **new}
