"""Internal: prove that network policy works wherever an untrusted tenant is about to run."""

from __future__ import annotations

from collections.abc import Collection

from ..._core.errors import Failure
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.objects import selector
from ..._state.tenant_record import Record, read_record
from ..._systems.network_plugin.gate import ENFORCE_FIX, require_enforcement
from ..._systems.network_plugin.objects import mirrored
from ..._systems.network_plugin.probe import most_due, ready_nodes
from ..._systems.network_plugin.results import read_results
from ..input.request import TenantRequest
from ..input.tenant import Tenant
from ..input.variables import PREFIX


def check_enforcement(kube: Kube, run: Run, request: TenantRequest, tenant: Tenant, stored: Record | None) -> None:
    """Probe only what this run adds, so that a fault elsewhere holds up no pause and no revocation."""
    if tenant.spec["trusted"]:
        return
    nodes = set() if tenant.is_private else set(tenant.spec["nodes"])
    if stored is None or stored.spec.get("trusted"):
        _prove(kube, run, request, nodes, control_planes=True)
    elif nodes := nodes.difference(stored.spec.get("nodes", ())):
        _prove(kube, run, request, nodes, control_planes=False)


def check_enforcement_for_move(kube: Kube, run: Run, taker: TenantRequest, node: str) -> None:
    stored = read_record(kube, taker.name)
    if stored and not stored.spec.get("trusted") and node not in stored.spec.get("nodes", ()):
        _prove(kube, run, taker, [node], control_planes=False)


def _prove(kube: Kube, run: Run, request: TenantRequest, own: Collection[str], *, control_planes: bool) -> None:
    settings = request.settings
    if settings["network_policy_enforced"] is False:
        raise Failure(
            "tenant_trusted and tenant_network_policy_enforced are both false", f"{ENFORCE_FIX}, and remove the latter."
        )
    if settings["network_policy_enforced"]:
        return
    # A node that is down must not hold up the others. The audit probes it once it is back.
    nodes = set(own).intersection(ready_nodes(kube))
    if control_planes:
        nodes.update(most_due(ready_nodes(kube, selector(settings["control_plane_selector"])), read_results(kube)))
    if nodes or control_planes:
        image = mirrored(settings["probe_image"], settings["image_registry"])
        require_enforcement(kube, run, sorted(nodes), image, who="an untrusted tenant", prefix=PREFIX)
