"""Internal: bring a tenant cluster to the state that vcluster_tenant asks for, and describe one."""

from __future__ import annotations

from ..._core.data import Object, dig, to_yaml
from ..._core.errors import Failure
from ..._core.run import Deadline, Run
from ..._helm.program import Helm
from ..._helm.release import find_release
from ..._kube.client import Kube
from ..._kube.lock import rehearse_then_apply
from ..._kube.objects import name_of, namespace_of
from ..._kube.rollout import rollout_pending
from .access import Access, ensure_access, kubeconfig_secret, published_kubeconfig
from .install import Installed, ensure_release, find_own_release, kubernetes_version_of
from .quota import remove_quotas
from .removal import remove_cluster, warn_of_retained_volumes
from .request import VCluster
from .workload import find_workload, is_paused, pause


def lock_name(namespace: str) -> str:
    return f"namespace-{namespace}"


def ensure_present(
    kube: Kube, helm: Helm, run: Run, cluster: VCluster, deadline: Deadline, *, wait: bool, with_kubeconfig: bool
) -> Object:
    installed = rehearse_then_apply(
        kube,
        run,
        lock_name(cluster.namespace),
        deadline,
        lambda run: ensure_release(kube, helm, run, cluster, deadline),
    )
    access = ensure_access(kube, run, cluster, installed, deadline, wait=wait)
    secret = {"kubeconfig": to_yaml(access.kubeconfig)} if with_kubeconfig and access.kubeconfig else {}
    return {**summary(cluster, installed, access), **secret}


def ensure_paused(kube: Kube, run: Run, cluster: VCluster, deadline: Deadline) -> Object:
    if not find_own_release(kube, cluster) or not find_workload(kube, cluster.name, cluster.namespace):
        raise Failure(f"there is no such cluster in namespace {cluster.namespace} to pause", "create it first.")
    rehearse_then_apply(
        kube,
        run,
        lock_name(cluster.namespace),
        deadline,
        lambda run: pause(kube, run, cluster.name, cluster.namespace, deadline),
    )
    return {"namespace": cluster.namespace, "ready": False}


def ensure_absent(kube: Kube, helm: Helm, run: Run, cluster: VCluster, deadline: Deadline) -> Object:
    def remove(run: Run) -> None:
        remove_cluster(kube, helm, run, cluster, deadline)
        # They are still there in a namespace that is not ours.
        remove_quotas(kube, run, cluster)

    rehearse_then_apply(kube, run, lock_name(cluster.namespace), deadline, remove)
    if run.changes:
        warn_of_retained_volumes(kube, run, cluster.namespace)
    return {"namespace": cluster.namespace, "ready": False}


def summary(cluster: VCluster, installed: Installed, access: Access) -> Object:
    return {
        "namespace": cluster.namespace,
        "ready": access.is_ready,
        "endpoint": access.endpoint,
        "kubeconfig_secret": kubeconfig_secret(cluster.name),
        "chart_version": installed.chart_version,
        "kubernetes_version": installed.kubernetes_version,
    }


def describe_cluster(kube: Kube, workload: Object, *, with_kubeconfig: bool) -> Object:
    name, namespace = name_of(workload), str(namespace_of(workload))
    release = find_release(kube, name, namespace)
    kubeconfig = published_kubeconfig(kube, name, namespace)
    pending = "paused" if is_paused(workload) else rollout_pending(workload)
    described = {
        "name": name,
        "namespace": namespace,
        "state": "paused" if is_paused(workload) else "present",
        "rolled_out": pending is None,
        "message": pending or "",
        "managed": bool(release and release.is_ours),
        "release_status": release and release.status,
        "revision": release and release.revision,
        "chart_version": release and release.chart_version,
        "kubernetes_version": release and kubernetes_version_of(release.effective_values),
        "endpoint": kubeconfig and dig(kubeconfig["clusters"][0], "cluster.server"),
        "kubeconfig_secret": kubeconfig and kubeconfig_secret(name),
    }
    return {**described, "kubeconfig": to_yaml(kubeconfig)} if with_kubeconfig and kubeconfig else described
