"""Internal: reach a tenant's cluster as it runs now, so that refusals inside it come before the host is changed."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from .._core.run import Run
from .._kube.api_error import ApiError
from .._kube.client import Kube
from .._kube.connection import connect
from .._systems.vcluster.access import exported_kubeconfig, is_addressable, published_kubeconfig, tenant_connection
from .._systems.vcluster.workload import find_workload, is_stopped
from .input.request import TenantRequest


@contextlib.contextmanager
def running_cluster(host: Kube, run: Run, request: TenantRequest) -> Iterator[Kube | None]:
    """Yield a client for the tenant's API, or None if it does not answer, since this run may be what repairs it."""
    name, namespace = request.name, request.namespace
    workload, published = find_workload(host, name, namespace), published_kubeconfig(host, name, namespace)
    endpoint = published["clusters"][0]["cluster"]["server"] if published else ""
    is_up = workload and not is_stopped(workload) and endpoint and is_addressable(endpoint)
    admin = exported_kubeconfig(host, run, name, namespace, endpoint) if is_up else None
    if not admin:
        yield None
        return
    with connect(tenant_connection(host, admin), run) as inside:
        yield inside if _answers(inside) else None


def _answers(kube: Kube) -> bool:
    try:
        kube.request("GET", "/api", retry=False)
    except ApiError:
        return False
    return True
