"""Internal: what one tenant's upgrade would change, and all that can be refused before it starts."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from ..._core.data import Object, merge, nest
from ..._core.errors import Failure
from ..._helm.chart import Chart
from ..._helm.program import Helm
from ..._helm.release import Release
from ..._kube.client import Kube
from ..._state.tenant_record import read_record
from ..._systems.vcluster import oidc
from ..._systems.vcluster.headroom import check_can_restart
from ..._systems.vcluster.install import check_chart, find_own_release, kubernetes_version_of
from ..._systems.vcluster.request import VCluster, minor_version
from ..._systems.vcluster.rules import check_fixed_settings, check_version_step
from ..._systems.vcluster.startup import check_startup
from ..._systems.vcluster.workload import find_workload, is_stopped
from ..._tenant.input.request import TenantRequest
from ..._tenant.input.tenant import checked_tenant
from .mark import Mark, Versions, read_mark


@dataclass(frozen=True)
class Plan:
    cluster: VCluster
    release: Release
    installed: Versions
    wanted: Versions
    is_paused: bool
    unfinished: Mark | None

    @property
    def last_good(self) -> Versions:
        return self.unfinished.before if self.unfinished else self.installed

    @property
    def needs_helm(self) -> bool:
        return self.wanted != self.installed or bool(self.unfinished and self.release.status != "deployed")

    @property
    def is_due(self) -> bool:
        return not self.is_paused and (self.needs_helm or bool(self.unfinished))

    @property
    def resumed(self) -> Mark | None:
        """Return the unfinished upgrade to resume. After a rollback there is none, since its snapshot is outdated."""
        is_back = self.unfinished and self.unfinished.before == self.installed and self.release.status == "deployed"
        return None if is_back and self.needs_helm else self.unfinished

    @property
    def chart(self) -> Chart:
        return replace(self.cluster.chart, version=self.wanted.chart_version)

    @property
    def values(self) -> Object:
        """Return the installed Helm values with the new version, so that no other inventory edit slips in."""
        version = self.wanted.kubernetes_version
        values = merge(self.release.values, nest({"controlPlane.distro.k8s.image.tag": version}))
        return oidc.fitted_to(values, minor_version(version)) if version else values


def plan_upgrade(kube: Kube, helm: Helm, request: TenantRequest, *, is_paused: bool) -> Plan:
    record = read_record(kube, request.name)
    cluster = checked_tenant(request, record.given, record.chosen).cluster if record else None
    release = find_own_release(kube, cluster) if cluster else None
    if cluster is None or release is None or not release.is_ours:
        raise Failure("its record or its cluster is missing", "run onboard_tenant for it, or name it in upgrade_skip.")
    installed = Versions(release.chart_version, kubernetes_version_of(release.effective_values))
    chart = cluster.chart.version or (helm.fetch(cluster.chart).version if cluster.chart.path else "")
    wanted = Versions(chart or installed.chart_version, cluster.kubernetes_version or installed.kubernetes_version)
    is_paused = is_paused or is_stopped(find_workload(kube, cluster.name, cluster.namespace))
    return Plan(cluster, release, installed, wanted, is_paused, read_mark(kube, cluster.namespace))


def check_plan(kube: Kube, helm: Helm, plan: Plan) -> None:
    check_versions(plan.last_good, plan.installed, plan.wanted)
    if plan.needs_helm:
        check_chart(helm, plan.cluster, plan.chart, plan.values)
        effective = merge(helm.fetch(plan.chart).defaults, plan.values)
        check_startup(plan.cluster.name, plan.cluster.namespace, effective)
        check_fixed_settings(plan.release.effective_values, effective)
        check_can_restart(kube, plan.release)


def check_versions(last_good: Versions, installed: Versions, wanted: Versions) -> None:
    """Refuse a downgrade or too large a step. Only a patch release that never passed its gate may be rolled back."""
    for what, good, now, target in zip(("vCluster", "Kubernetes"), last_good, installed, wanted):
        check_version_step(what, now, target)
        check_version_step(what, good, target)
        if _version_key(target) < _version_key(good):
            raise Failure(f"{what} cannot go back from {good} to {target}", f"ask for {good} or later.")


def _version_key(version: str) -> tuple[list[int], bool, list[int]]:
    """Return a sort key for a version, under which a pre-release comes before its release."""
    release, __, suffix = version.partition("+")[0].partition("-")
    numbers, later = ([int(number) for number in re.findall(r"[0-9]+", part)] for part in (release, suffix))
    return numbers, not suffix, later
