"""Internal: whether a tenant is healthy, before and after its upgrade."""

from __future__ import annotations

from collections.abc import Collection

from ..._core.data import Object, dig
from ..._core.errors import Failure, listed
from ..._core.run import Deadline, Run
from ..._kube.client import Kube
from ..._kube.connection import connect
from ..._kube.diagnose import diagnose
from ..._kube.kinds import DEPLOYMENT, POD
from ..._kube.objects import is_terminating, name_of
from ..._kube.rollout import rollout_pending
from ..._kube.wait import Wait
from ..._systems.vcluster.access import ensure_access, tenant_connection
from ..._systems.vcluster.endpoint import choose_host
from ..._systems.vcluster.install import Installed
from ..._systems.vcluster.workload import own_pods
from .plan import Plan

# The names are kept in an annotation, and the tenant decides how many there are.
_MOST_ADDONS = 100


def wait_until_healthy(kube: Kube, run: Run, plan: Plan, addons: Collection[str], deadline: Deadline) -> list[str]:
    """Wait until the cluster is rolled out, its kubeconfig works and `addons` are ready. Return all ready add-ons."""
    host = choose_host(kube, plan.cluster, dig(plan.values, "controlPlane.proxy.extraSANs", []))
    access = ensure_access(kube, run, plan.cluster, Installed(host, *plan.wanted, plan.values), deadline, wait=True)
    if not access.is_reachable or not access.admin_kubeconfig:
        run.warn(f"Tenant {plan.cluster.name} cannot be reached from here, so its add-ons are not checked.")
        return []

    def unready(deployments: list[Object]) -> str | None:
        states = {name_of(each): rollout_pending(each) for each in deployments if name_of(each) in addons}
        return listed([f"{name} has {state}" for name, state in states.items() if state]) or None

    with connect(tenant_connection(kube, access.admin_kubeconfig), run) as inside:
        found = Wait(run, "its Deployments in kube-system", deadline).watch(inside, DEPLOYMENT, "kube-system", unready)
    return [name_of(each) for each in found if not rollout_pending(each)][:_MOST_ADDONS]


def soak(kube: Kube, run: Run, plan: Plan, seconds: int) -> None:
    """Watch the control plane for restarts, since one that starts and then crashes looks healthy at first."""
    name, namespace = plan.cluster.name, plan.cluster.namespace

    def starts() -> dict[str, int]:
        return {
            pod["metadata"]["uid"]: sum(each["restartCount"] for each in dig(pod, "status.containerStatuses", []))
            for pod in kube.find(POD, namespace, labels=own_pods(name))
            if not is_terminating(pod)
        }

    first, end = starts(), Deadline(seconds)

    def watching() -> str | None:
        if starts() != first:
            evidence = diagnose(kube, namespace, name, own_pods(name))
            raise Failure(f"its control plane restarted within {seconds} s of coming up.\n{evidence}".strip())
        return "no restart so far" if end.remaining else None

    Wait(run, f"{seconds} s of steady running", Deadline(seconds + 60)).poll(watching)
