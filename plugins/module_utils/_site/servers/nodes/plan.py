"""Internal: what one worker needs, from its survey and the cluster's view of it. Every refusal comes from here."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from ...._core.data import Object, dig
from ...._core.errors import Failure
from ...._core.run import Deadline, Run
from ...._kube.client import Kube
from ...._kube.kinds import CONFIG_MAP, NODE
from ...._kube.objects import condition
from ...._kube.wait import Wait
from ...._systems.machine.files import fingerprints
from .preflight import KUBELET_PORT, check_machine
from .tokens import SYSTEM


@dataclass(frozen=True)
class Cluster:
    name: str
    is_reachable: bool = False
    ca: str = ""
    """Every CA by which we know the cluster, as PEM."""
    node: Object | None = None


def kubeconfig_ca(kube: Kube) -> str:
    path = kube.configuration.ssl_ca_cert
    return Path(path).read_text() if path else ""


def read_cluster(kube: Kube, run: Run, name: str, node: str, deadline: Deadline) -> Cluster:
    """Read the Node and the cluster's own CA, which differs from the kubeconfig's behind the Platform's proxy."""
    missing = f"there is no ConfigMap {SYSTEM}/kube-root-ca.crt"
    wait = Wait(run, "the cluster's CA", deadline)
    [root] = wait.watch(kube, CONFIG_MAP, SYSTEM, lambda found: None if found else missing, name="kube-root-ca.crt")
    ca = "\n".join([dig(root, "data", {}).get("ca.crt", ""), kubeconfig_ca(kube)])
    return Cluster(name, True, ca, kube.get(NODE, node))


def plan_join(run: Run, name: str, machine: Object, cluster: Cluster, least_gib: int) -> str:
    """Return the step to take: `join`, `keep`, or `register` for a joined machine whose Node was deleted."""
    if machine["is_joined"] and _was_leaving(name, machine, cluster):
        raise Failure("its reset did not finish", "remove it again, and then join it.")
    _check_membership(name, machine, cluster)
    if machine["is_joined"]:
        return "register" if cluster.is_reachable and not cluster.node else "keep"
    if cluster.node and condition(cluster.node, "Ready").get("status") == "True":
        raise Failure(
            f"cluster {cluster.name} has a Ready Node {name}, but this machine is not joined.",
            "If another machine has that name, rename the host. If this one was reinstalled, run kubectl delete node "
            f"{name}.",
        )
    # After an interrupted join, whatever listens on the port is ours, so skip that check.
    check_machine(run, name, machine, [] if machine["record"] else [KUBELET_PORT], least_gib)
    return "join"


def plan_removal(name: str, machine: Object, cluster: Cluster) -> str:
    """Return the step to take: `reset` or `keep`."""
    _check_membership(name, machine, cluster)
    if not machine["is_joined"]:
        return "reset" if machine["record"].get("cluster") == cluster.name else "keep"
    if not machine["has_join_script"] and not cluster.is_reachable:
        raise Failure(
            "it was joined by other means, so it holds no join script, and the cluster cannot give one",
            "run any vCluster join script on it with --reset-only.",
        )
    return "reset"


def _was_leaving(name: str, machine: Object, cluster: Cluster) -> bool:
    record = machine["record"]
    is_ours = not machine["kubelet_ca"] or not cluster.is_reachable or _has_our_ca(machine, cluster)
    return is_ours and (record.get("leaving_as"), record.get("cluster")) == (name, cluster.name)


def _has_our_ca(machine: Object, cluster: Cluster) -> bool:
    return bool(set(machine["kubelet_ca"]) & set(fingerprints(cluster.ca)))


def _check_membership(name: str, machine: Object, cluster: Cluster) -> None:
    record = machine["record"]
    if machine["has_control_plane"] or record.get("role") == "control-plane":
        raise Failure("it is a control-plane node", "reset it with the vcluster_standalone role first.")
    if not machine["is_joined"] or _was_leaving(name, machine, cluster):
        return
    if not _has_our_ca(machine, cluster) and (cluster.is_reachable or record.get("cluster") != cluster.name):
        which = f" (recorded as {record['cluster']})" if record.get("cluster") else ""
        raise Failure(f"it is joined to another cluster{which}, and was not changed", "remove it from that one first.")
    if machine["node_name"] != name:
        raise Failure(f"it is joined as Node {machine['node_name']}", "give the inventory host that name.")
