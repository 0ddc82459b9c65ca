"""Internal: the summary that is printed at the end of a tenant's run."""

from __future__ import annotations

from pathlib import Path

from .._core.data import Object
from .._core.run import Run
from .._kube.client import Kube
from .._kube.identity import host_line
from .._state.hold import how_to_release
from .access.login import login_lines
from .guide.page_file import page_path
from .pausing import how_to_resume
from .remote_steps import MACHINES, RemoteSteps


def lines(
    kube: Kube, tenant: Object, state: str, run: Run, remote: RemoteSteps, *, would_return: bool = False
) -> list[str]:
    """Return the summary's lines, or none while the role has steps left to take for the tenant."""
    if not (outcome := _outcome(tenant, state, run, remote)):
        return []
    reminder = [_still_declared(tenant)] if would_return else []
    return [outcome[0], host_line(kube), *outcome[1:], *reminder, *_unreplaced(tenant), *_held(tenant)]


def _still_declared(tenant: Object) -> str:
    return (
        f"Tenant {tenant['name']} is still in the inventory. Remove it there, or the next run of onboard-tenant.yml "
        "brings it back, with an empty cluster."
    )


def _unreplaced(tenant: Object) -> list[str]:
    nodes = tenant.get("unreplaced")
    return [f"Failed, and not replaced: {', '.join(nodes)}. The warning above says why."] if nodes else []


def _held(tenant: Object) -> list[str]:
    nodes = tenant.get("held")
    return [f"Held until cleaned or released: {', '.join(nodes)}. Run {how_to_release(nodes)}"] if nodes else []


def _outcome(tenant: Object, state: str, run: Run, remote: RemoteSteps) -> list[str]:
    if MACHINES in remote.pending and not run.check_mode:
        return [f"Tenant {tenant['name']} is not done: the playbook's next plays see to its machines and the rest."]
    if remote.is_underway(run):
        return []
    is_preview = run.check_mode and bool(run.changes)
    if tenant.get("state") == "paused":
        kept = "its data" + (f" and its nodes {', '.join(tenant['nodes'])}" if tenant["nodes"] else "")
        outcome = "would be" if is_preview else "is"
        return [f"Tenant {tenant['name']} {outcome} paused, and keeps {kept}.", how_to_resume(tenant["name"])]
    if state == "present":
        return _onboarded(tenant, is_preview=is_preview)
    if not run.changes:
        rest = "" if tenant.get("held") else ", and nothing is left of one"
        return [f"There is no tenant {tenant['name']} on this host{rest}."]
    outcome = "would be removed as planned" if run.check_mode else "is removed, and nothing of it was found afterwards"
    return [f"Tenant {tenant['name']} {outcome}."]


def _onboarded(tenant: Object, *, is_preview: bool) -> list[str]:
    state = "would be onboarded as planned" if is_preview else "is ready" if tenant["ready"] else "is starting"
    limit = _limit(tenant, tenant["gpu_limit"])
    is_private, department = tenant["isolation"] == "private", f"in department {tenant['department']}"
    shares = [
        f"GPUs in node pool {pool['name']}: {pool['gpus']} guaranteed, {_limit(tenant, pool['gpu_limit'])}, "
        f"{department}"
        for pool in tenant["node_pools"]
    ] or [f"GPUs: {tenant['gpus']} guaranteed, {limit}, {department}"]
    own = "all of its own nodes'" if tenant["gpu_limit"] == "unlimited" else f"{limit} of its own nodes'"
    endpoint = tenant["endpoint"] or "an address yet to be assigned"
    has_page = tenant["kubeconfig_path"] and tenant["ready"]
    return [
        f"Tenant {tenant['name']} {state}: Kubernetes {tenant['kubernetes_version']} at {endpoint}",
        *login_lines(tenant),
        *([f"GPUs: {own}"] if is_private or tenant["runai"] else shares),
        f"Nodes: {', '.join(tenant['nodes']) or ('Auto Nodes' if is_private else 'the shared pool')}",
        *([f"InfiniBand partition: {tenant['pkey']}"] if tenant["pkey"] else []),
        *(["RDMA: its pods may ask for the device"] if tenant["rdma"] else []),
        *_serving(tenant),
        *(f"Stack {name}: {stack['phase']}" for name, stack in tenant["stacks"].items()),
        *([f"A page for its users: {page_path(Path(tenant['kubeconfig_path']))}"] if has_page else []),
        *_scheduling(tenant),
    ]


def _limit(tenant: Object, cap: object) -> str:
    if tenant["isolation"] == "dedicated":
        return "on its own nodes only" if cap == "unlimited" else f"at most {cap}, on its own nodes only"
    return "may borrow any that are idle" if cap == "unlimited" else f"at most {cap}"


def _serving(tenant: Object) -> list[str]:
    ingress, balancers = tenant["ingress"], tenant["load_balancers"]
    lines = [f"Domains: {', '.join(ingress['domains'])}, with IngressClass {ingress['class']}"] if ingress else []
    return [*lines, *([f"Load balancers: {balancers}"] if balancers else [])]


def _scheduling(tenant: Object) -> list[str]:
    if not tenant["runai"]:
        unless = ", unless they choose another node pool" if tenant["node_pools"][1:] else ""
        return [f"GPU pods run in KAI's queue {tenant['queue']}{unless}"]
    stack = tenant["stacks"].get("runai")
    return [f"Run:ai: {stack['outputs'].get('url', 'at an address yet to be assigned')}"] if stack else []
