"""Internal: prove that network policy works wherever an untrusted tenant is about to run."""

from __future__ import annotations

from collections.abc import Collection

from ..._core.errors import Failure
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.objects import selector
from ..._state.tenant_record import read_record
from ..._systems.network_plugin.gate import ENFORCE_FIX, require_enforcement
from ..._systems.network_plugin.objects import mirrored
from ..._systems.network_plugin.probe import most_due, ready_nodes
from ..._systems.network_plugin.results import read_results
from ..input.request import TenantRequest
from ..input.variables import PREFIX
from ..job import Onboarding
from ..layer import Layer


class Enforcement(Layer):
    def check(self, job: Onboarding) -> None:
        """Probe only the nodes that this run adds, so that a fault elsewhere cannot block a pause or a revocation."""
        if job.spec.trusted:
            return
        nodes = set() if job.tenant.is_private else set(job.spec.nodes)
        if job.stored is None or job.stored.spec.trusted:
            _prove(job.kube, job.run, job.request, nodes, control_planes=True)
        elif nodes := nodes.difference(job.stored.spec.nodes):
            _prove(job.kube, job.run, job.request, nodes, control_planes=False)


def check_enforcement_for_move(kube: Kube, run: Run, taker: TenantRequest, node: str) -> None:
    stored = read_record(kube, taker.name)
    if stored and not stored.spec.trusted and node not in stored.spec.nodes:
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
