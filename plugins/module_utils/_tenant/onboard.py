"""Internal: onboard a tenant: first its fences and cluster on the host, then access, then what goes inside."""

from __future__ import annotations

import contextlib

from .._data import Object
from .._helm.program import Helm
from .._kube.client import Kube
from .._kube.lock import rehearse_then_apply
from .._run import Deadline, Run
from .._vcluster.access import Access, ensure_access
from .._vcluster.endpoint import find_endpoint
from .._vcluster.lifecycle import lock_name, summary
from . import kubeconfig_file
from .host import Fenced, ensure_on_host
from .inside import ensure_inside
from .login import ensure_login
from .order import Order
from .relay import Handoff, Relay


def onboard(kube: Kube, helm: Helm, run: Run, relay: Relay, order: Order) -> Object:
    """The tenant, as far as it is known when the run ends or hands a step to the role."""
    deadline = Deadline(order.settings["timeout"])
    described: Object = {"name": order.name, "kubeconfig_path": str(order.kubeconfig_path)}

    def on_host(step_run: Run) -> Fenced:
        relay.pending = {}
        fenced = ensure_on_host(kube, helm, step_run, relay, order, deadline)
        if not run.check_mode:
            relay.check_fabric_first()
        return fenced

    with contextlib.suppress(Handoff):
        fenced = rehearse_then_apply(kube, run, lock_name(order.namespace), deadline, on_host)
        if relay.pending and not run.check_mode:
            raise Handoff
        tenant, claim = fenced.tenant, fenced.wanted
        if fenced.installed.is_paused:
            access = Access(find_endpoint(kube, tenant.cluster, fenced.installed.host))
        else:
            access = ensure_access(kube, run, tenant.cluster, fenced.installed, deadline, wait=order.settings["wait"])
        if access.kubeconfig:
            kubeconfig_file.deliver_file(run, order, order.kubeconfig_path, access.kubeconfig)
        described.update(
            {key: tenant.spec[key] for key in ("isolation", "gpu_limit")},
            department=claim.department,
            gpus=claim.gpus,
            nodes=claim.nodes,
            pkey=f"{claim.pkey:#x}" if claim.pkey else None,
            queue=None if tenant.spec.get("runai") else tenant.name,
            runai=tenant.spec.get("runai") or None,
            node_packages=[entry["name"] for entry in tenant.spec["node_packages"]],
            **summary(tenant.cluster, fenced.installed, access),
        )
        if fenced.installed.is_paused:
            return {**described, "state": "paused", "stacks": {}, "login": None}
        described["stacks"] = ensure_inside(kube, run, relay, order, tenant, fenced.held, access, deadline)
        described["login"] = ensure_login(kube, run, order, tenant, access)
    return described
