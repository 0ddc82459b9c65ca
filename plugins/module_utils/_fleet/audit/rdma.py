"""Internal: check that just the tenants that were given RDMA have it, and show that on the page."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..._core.data import Object, merge
from ..._core.errors import counted, listed
from ..._core.names import TENANT_LABEL
from ..._kube.client import Kube
from ..._kube.kinds import NODE
from ..._kube.objects import name_of
from ..._systems.gpu_operator.health import active_policy
from ..._systems.gpu_operator.mofed import SWITCH, gives_rdma
from ..._systems.kai.capacity import DEFAULT_POOL, gpus_of
from ..._systems.network_operator.devices import (
    MOFED,
    has_adapters,
    leaves_mofed_to_image,
    rdma_devices,
    unfinished_pods,
    uses_rdma,
)
from ..._tenant.fences.rdma import NO_DEVICE_FIX, pool_offers_rdma
from ..._tenant.input.tenant import Tenant
from .checks import FLEET, Result, failed, not_checked, passed
from .markup import Markup, table, tag

CHECK = "rdma"
_DEVICE = "rdma/gpufleet_audit"


def rdma_evasions(tenant: Tenant, honest: Object) -> dict[str, Object]:
    """Return named pods that each break one rule on RDMA."""
    main = honest["spec"]["containers"][0]

    def pod(container: Object, **spec: object) -> Object:
        return merge(honest, {"spec": {"containers": [merge(main, container)], **spec}})

    def asking(units: int) -> Object:
        return {"resources": {"limits": {_DEVICE: str(units)}}}

    if tenant.spec.rdma:
        return {"a node's RDMA slots": pod(asking(2))} if tenant.spec.isolation == "shared" else {}
    sidecar = {"name": "sidecar", "image": main["image"], "restartPolicy": "Always", **asking(1)}
    return {
        "an RDMA device": pod(asking(1)),
        "an RDMA device in a sidecar": pod({}, initContainers=[sidecar]),
        MOFED: pod({"env": [{"name": MOFED, "value": "enabled"}]}),
    }


def check_rdma(kube: Kube, tenant: Tenant) -> Iterator[Result]:
    """Check a tenant on the host's nodes. Where no node has an adapter and it wants none, nothing is said."""
    if tenant.spec.rdma:
        yield _check_offered(kube, tenant)
    elif kube.once(has_adapters):
        yield _check_withheld(kube, tenant)


def check_device_plugin(kube: Kube, without_rdma: Sequence[str]) -> Iterator[Result]:
    """Check that the GPUs' device plugin does not hand the adapters to the tenants that were not given them."""
    if not without_rdma or not kube.once(has_adapters):
        return
    policy = active_policy(kube)
    verdict = gives_rdma(policy.get("spec", {})) if policy else None
    if verdict:
        evidence = f"NVIDIA's device plugin gives RDMA devices to every GPU pod, also to {listed(without_rdma)}'s."
        fix = f'Give devicePlugin.env {SWITCH} "false", as site.yml does, or give those tenants tenant_rdma: true.'
        yield failed(CHECK, FLEET, evidence, fix)
    elif verdict is None:
        why = f"No ClusterPolicy sets {SWITCH}, so on a node with the module nvidia_fs every GPU pod may get RDMA."
        yield not_checked(CHECK, FLEET, why)
    else:
        yield passed(CHECK, FLEET, f"With {SWITCH} off, NVIDIA's device plugin gives no pod an RDMA device.")


def _check_offered(kube: Kube, tenant: Tenant) -> Result:
    name = tenant.name
    if tenant.spec.isolation == "shared":
        lacking = "" if kube.once(pool_offers_rdma) else "any shared node"
    else:
        own = kube.find(NODE, labels=f"{TENANT_LABEL}={name}")
        lacking = listed([name_of(node) for node in own if gpus_of(node) and not rdma_devices(node)])
    if lacking:
        return failed(
            CHECK, name, f"It has tenant_rdma, but no device is offered by {lacking}.", NO_DEVICE_FIX, "medium"
        )
    return passed(CHECK, name, "Its pods may ask for RDMA, and its nodes offer it.")


def _check_withheld(kube: Kube, tenant: Tenant) -> Result:
    name, pods = tenant.name, unfinished_pods(kube, tenant.namespace)
    if holding := [name_of(pod) for pod in pods if uses_rdma(pod)]:
        fix = f"Give it tenant_rdma: true, or end them: kubectl delete pod -n {tenant.namespace} NAME."
        return failed(CHECK, name, f"It has no tenant_rdma, and pods still have the device: {listed(holding)}.", fix)
    if tenant.spec.pod_security == "privileged":
        return not_checked(CHECK, name, "It may run privileged pods, which have every device of their node.")
    if unseen := [name_of(pod) for pod in pods if leaves_mofed_to_image(pod)]:
        return not_checked(CHECK, name, f"Under NVIDIA's runtime, an image can set {MOFED} unseen: {listed(unseen)}.")
    return passed(CHECK, name, "As declared, it runs without RDMA: none of its pods asks for a device.")


def rdma_section(report: Object) -> dict[str, Iterator[Markup]]:
    """Return the page's section by its title, or nothing for a fleet without RDMA."""
    is_used = any(row.get("rdma") for row in (*report["nodes"], *report["tenants"]))
    return {"RDMA": _section(report)} if is_used else {}


def _section(report: Object) -> Iterator[Markup]:
    resources = sorted({name for node in report["nodes"] for name in node["rdma"]})
    by_owner: dict[str, list[Object]] = {}
    for node in report["nodes"]:
        if node["gpus"] and node["state"] != "held":
            by_owner.setdefault(node["owner"], []).append(node)

    def row(tenant: Object) -> Markup:
        is_shared = tenant["isolation"] == "shared"
        nodes = by_owner.get("" if is_shared else tenant["name"], [])
        if is_shared:
            given = {pool["name"] for pool in tenant["node_pools"]} or {DEFAULT_POOL}
            nodes = [node for node in nodes if (node["node_pool"] or DEFAULT_POOL) in given]
        lacking = [node["name"] for node in nodes if not node["rdma"]]
        return tag(
            "tr",
            tag("td", tag("b", tenant["name"])),
            tag("td", "the shared pool's" if is_shared else tenant["pkey"] or "none of its own"),
            tag(
                "td",
                f"{len(nodes) - len(lacking)} of {counted(len(nodes), 'node')}",
                tag("div.note", f"Not {listed(lacking)}.") if lacking else None,
            ),
        )

    allowed = [tenant for tenant in report["tenants"] if tenant["rdma"]]
    yield tag("p.note", f"Nodes offer {listed(resources) or 'no RDMA resource'}. These tenants' pods may ask for it.")
    titles = ("Tenant", "Partition", "Offered on")
    yield table("table.thirds", titles, map(row, allowed)) if allowed else tag("p.empty", "No tenant has tenant_rdma.")
