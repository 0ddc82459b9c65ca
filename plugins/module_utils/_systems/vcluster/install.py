"""Internal: create or update a tenant cluster's Helm release."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..._core.data import Object, dig, load_documents, merge
from ..._core.effects import RESTARTS, Effect
from ..._core.errors import Failure
from ..._core.run import Change, Deadline, Run, Subject
from ..._core.secrecy import hiding, private_texts, screened
from ..._helm.chart import Chart
from ..._helm.program import Helm
from ..._helm.release import Release, find_release
from ..._kube.client import Kube
from ..._kube.ensure import ensure_namespace
from . import rules
from .caps import check_caps
from .endpoint import check_exposure_is_served, choose_host, ensure_route
from .headroom import room_for_our_writes
from .network import ensure_policies, without_chart_policies
from .quota import Quotas, ensure_quotas, plan_quotas
from .request import DEFAULT_CHART_VERSION, OWNER_LABEL, VCluster
from .startup import check_startup
from .usage import HELM_HISTORY
from .values import default_values, tenant_caps, with_user_values, without_caps
from .workload import find_workload, is_stopped, resume

_QUOTA_SECONDS = 120
_API_RESTART = Effect(RESTARTS, "its API")


@dataclass(frozen=True)
class Installed:
    """A release as it is, or in check mode as it would be."""

    host: str
    chart_version: str
    kubernetes_version: str
    values: Object
    is_paused: bool = False


def ensure_release(
    kube: Kube, helm: Helm, run: Run, cluster: VCluster, deadline: Deadline, *, may_wake: bool = True
) -> Installed:
    release = find_own_release(kube, cluster)
    installed_values = release.values if release else {}
    chart, defaults, wanted = _plan(kube, helm, run, cluster, release)
    values = wanted.values

    is_outdated = release is None or not _is_current(helm, release, chart, values)
    if is_outdated:
        _check(kube, helm, run, cluster, chart, values, release)
    quotas = _plan_quotas(kube, helm, cluster, chart, values, None if is_outdated else release)
    if release is None:
        ensure_namespace(kube, run, cluster.namespace, {OWNER_LABEL: cluster.name})
    # Before Helm takes away the chart's policies or one of its caps, so that the tenant is never without them.
    ensure_policies(kube, run, cluster)
    ensure_quotas(kube, run, quotas, deadline)
    # The chart always sets the replicas, so an upgrade would wake a paused cluster and leave it marked as paused.
    is_still_paused = may_wake and resume(kube, run, cluster.name, cluster.namespace) and run.check_mode
    ensure_route(kube, run, cluster, installed_values)

    drift = list(release.drift(kube)) if release and not is_outdated and not is_still_paused else []
    if drift:
        check_chart(helm, cluster, chart, values)
        with hiding(run, private_texts(cluster.values)), run.noting(_restart_by_repair):
            run.changes += drift
    if is_outdated:
        before, after = screened(release and release.values, values, defaults)
        before = release and {"chart": release.chart_version, "status": release.status, "values": before}
        subject = Subject("Helm release", f"{cluster.namespace}/{cluster.name}")
        after = {"chart": chart.version, "status": "deployed", "values": after}
        restarts = release and not is_still_paused and restarts_api(release, chart.version, values)
        run.change(subject, before, after, effects=[_API_RESTART] if restarts else [])
    if (is_outdated or drift) and not run.check_mode:
        install(kube, helm, cluster, chart, values, deadline, may_wake=may_wake)
    return wanted


def restarts_api(release: Release, chart_version: str, values: Object) -> bool:
    """Say whether an upgrade replaces the control plane's pods. They carry a hash of all values but Auto Nodes."""
    old, new = (merge(side, {"privateNodes": {"autoNodes": None}}) for side in (release.values, values))
    is_only_auto_nodes = release.values != values and old == new and release.chart_version == chart_version
    return not is_only_auto_nodes or release.status != "deployed"


def _restart_by_repair(change: Change) -> list[Effect]:
    old, new = (dig(side, "spec.template") for side in (change.before, change.after))
    return [_API_RESTART] if old and old != new else []


def install(
    kube: Kube, helm: Helm, cluster: VCluster, chart: Chart, values: Object, deadline: Deadline, *, may_wake: bool
) -> None:
    if not may_wake and is_stopped(find_workload(kube, cluster.name, cluster.namespace)):
        raise Failure("its cluster has just been paused, and Helm would wake it", "run again.")
    # That validation only downloads the cluster's schemas, to learn that the server validates by itself.
    flags = (f"--history-max={HELM_HISTORY}", "--disable-openapi-validation")
    with room_for_our_writes(kube, cluster.name, cluster.namespace, deadline):
        helm.install(cluster.name, cluster.namespace, chart, values, deadline, *flags)


def paused_release(kube: Kube, helm: Helm, run: Run, cluster: VCluster) -> Installed:
    """Update a paused cluster's quotas and policies but not its release, since any write by Helm would wake it."""
    release = find_own_release(kube, cluster)
    chart, __, wanted = _plan(kube, helm, run, cluster, release)
    if release is None or not _is_current(helm, release, chart, wanted.values):
        _check(kube, helm, run, cluster, chart, wanted.values, release)
        _plan_quotas(kube, helm, cluster, chart, wanted.values, None)
        run.warn(f"Tenant {cluster.name} is paused, so the changes to its Helm values wait until it is resumed.")
    else:
        quotas = _plan_quotas(kube, helm, cluster, chart, wanted.values, release)
        ensure_quotas(kube, run, quotas, Deadline(_QUOTA_SECONDS))
    if release:
        ensure_policies(kube, run, cluster)
    return replace(wanted, is_paused=True)


def planned_release(kube: Kube, helm: Helm, run: Run, cluster: VCluster) -> Installed:
    """Check the release of a cluster that a restore keeps stopped, and write nothing."""
    release = find_own_release(kube, cluster)
    chart, __, wanted = _plan(kube, helm, run, cluster, release)
    if release is None:
        _check(kube, helm, run, cluster, chart, wanted.values, None)
    return replace(wanted, is_paused=True)


def _plan_quotas(
    kube: Kube, helm: Helm, cluster: VCluster, chart: Chart, values: Object, current: Release | None
) -> Quotas:
    """Plan the quotas, from the release's manifests if it is current, so that an idle run does not start Helm."""

    def manifests() -> list[Object]:
        if current:
            return current.manifests
        return load_documents(helm.template(cluster.name, cluster.namespace, chart, values))

    return plan_quotas(kube, cluster, values, manifests, will_restart=current is None)


def _plan(
    kube: Kube, helm: Helm, run: Run, cluster: VCluster, release: Release | None
) -> tuple[Chart, Object, Installed]:
    """Return the chart, our default values, and the wanted release."""
    check_caps(kube, tenant_caps(cluster))
    chart = _choose_chart(helm, run, cluster, release)
    kubernetes_version = _choose_kubernetes(helm, run, cluster, chart, release)
    host = choose_host(kube, cluster, dig(release and release.values, "controlPlane.proxy.extraSANs", []))
    defaults = without_caps(default_values(cluster, host, kubernetes_version), cluster)
    values = without_chart_policies(with_user_values(defaults, cluster.values))
    return chart, defaults, Installed(host, chart.version, kubernetes_version, values)


def find_own_release(kube: Kube, cluster: VCluster) -> Release | None:
    release = find_release(kube, cluster.name, cluster.namespace)
    where = f"{cluster.namespace}/{cluster.name}"
    if release and not release.is_ours:
        if release.chart_name != "vcluster":
            raise Failure(
                f"Helm release {where} is of chart {release.chart_name}, not a vCluster", "choose another name."
            )
        if not cluster.adopt:
            raise Failure(f"Helm release {where} was installed by someone else", "turn on adopt to take it over.")
    if not release and not cluster.adopt and find_workload(kube, cluster.name, cluster.namespace):
        raise Failure(f"vCluster {where} exists without a Helm release", "turn on adopt to take it over.")
    return release


def kubernetes_version_of(values: Object) -> str:
    return str(dig(values, "controlPlane.distro.k8s.version") or dig(values, "controlPlane.distro.k8s.image.tag", ""))


def _choose_chart(helm: Helm, run: Run, cluster: VCluster, release: Release | None) -> Chart:
    wanted = cluster.chart.version or (helm.fetch(cluster.chart).version if cluster.chart.path else "")
    version = _choose_version(run, cluster, "vCluster", release.chart_version if release else "", wanted)
    return replace(cluster.chart, version=version or DEFAULT_CHART_VERSION)


def _choose_kubernetes(helm: Helm, run: Run, cluster: VCluster, chart: Chart, release: Release | None) -> str:
    """Choose the Kubernetes version. It is pinned at creation, since the chart's default moves with the chart."""
    installed = kubernetes_version_of(release.effective_values) if release else ""
    version = _choose_version(run, cluster, "Kubernetes", installed, cluster.kubernetes_version)
    return version or kubernetes_version_of(helm.fetch(chart).defaults)


def _choose_version(run: Run, cluster: VCluster, what: str, installed: str, wanted: str) -> str:
    if not installed or wanted in ("", installed):
        return installed or wanted
    if not cluster.may_upgrade:
        run.warn(f"Tenant {cluster.name} keeps {what} {installed}; run upgrade_tenants to take it to {wanted}.")
        return installed
    rules.check_version_step(what, installed, wanted)
    return wanted


def _is_current(helm: Helm, release: Release, chart: Chart, values: Object) -> bool:
    files = helm.fetch(chart) if chart.path else None
    is_edited = files is not None and files.version == chart.version and files.digest != release.chart_digest
    is_same = release.chart_version == chart.version and release.values == values
    return release.is_ours and release.status == "deployed" and is_same and not is_edited


def _check(
    kube: Kube, helm: Helm, run: Run, cluster: VCluster, chart: Chart, values: Object, release: Release | None
) -> None:
    rules.check_values(cluster, values)
    rules.check_licence(kube, cluster, values)
    rules.check_namespace_is_free(kube, cluster)
    check_exposure_is_served(kube, cluster)
    effective = merge(helm.fetch(chart).defaults, values)
    check_startup(cluster.name, cluster.namespace, effective)
    if release:
        rules.check_fixed_settings(release.effective_values, effective)
    # A real run has been rehearsed, and Helm checks the values again before it writes.
    if run.check_mode:
        check_chart(helm, cluster, chart, values)


def check_chart(helm: Helm, cluster: VCluster, chart: Chart, values: Object) -> None:
    found = helm.fetch(chart).version
    if found != chart.version:
        raise Failure(f"chart {chart} is version {found}, but this cluster takes {chart.version}", "give that chart.")
    helm.check(cluster.name, cluster.namespace, chart, values)
