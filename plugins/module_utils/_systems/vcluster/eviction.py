"""Internal: evict a tenant's pods through its own API, where its disruption budgets mean what it wrote.

The host's copy of a budget sees no controller, so it allows nothing unless it is a plain minAvailable. Its selector
also loses the tenant's namespace, so it covers namesakes in the tenant's other namespaces, and the control plane.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._core.names import SYNCED_LABEL
from ..._core.run import Deadline
from ..._kube.api_error import ApiError
from ..._kube.budgets import covers, guarding, is_guard, is_plain
from ..._kube.client import Kube
from ..._kube.connection import connect
from ..._kube.drain import delete_pod, request_eviction
from ..._kube.kinds import DISRUPTION_BUDGET, POD
from ..._kube.objects import annotations_of, condition, full_name, is_terminating, labels_of, namespace_of
from ..._kube.port_forward import ForwardedPort
from .access import exported_kubeconfig, is_addressable, published_kubeconfig, tenant_connection
from .workload import find_workload, is_stopped, own_pods

_NAMESPACE_LABEL = "vcluster.loft.sh/namespace"
_API_PORT = 8443
_LONGEST_REASON = 300
TURN_SECONDS = 30
"""How long one tenant is asked in one pass. Its own webhooks can delay every answer."""


def evict_inside(kube: Kube, pods: Sequence[Object], *, dry_run: bool = False) -> dict[str, str]:
    """Evict the pods that the host's copies of budgets would misjudge, and return what holds each of those."""
    find = cache(kube.find)
    holds, to_ask = {}, dict[tuple[str, str], list[Object]]()
    for pod in pods:
        namespace = str(namespace_of(pod))
        budgets = guarding(find(DISRUPTION_BUDGET, namespace), pod)
        # A budget that the host's own people made is for the host to judge.
        if not budgets or not all(is_copy(budget) or is_guard(budget) for budget in budgets):
            continue
        copies = list(filter(is_copy, budgets))
        if budgets == copies[:1] and is_plain(copies[0]) and not strays(copies[0], find(POD, namespace)):
            continue
        if any(_home(copy) == _home(pod) for copy in copies):
            to_ask.setdefault((namespace, labels_of(pod)[SYNCED_LABEL]), []).append(pod)
            continue
        holds[full_name(pod)] = ""
        if not dry_run:
            delete_pod(kube, pod)
    for (namespace, cluster), own in to_ask.items():
        holds |= _ask_tenant(kube, cluster, namespace, own, dry_run=dry_run)
    return holds


def is_copy(budget: Object) -> bool:
    return SYNCED_LABEL in labels_of(budget)


def strays(budget: Object, pods: Sequence[Object]) -> list[Object]:
    """Return the pods that a budget's copy covers although they are outside its namespace in the tenant."""
    return [pod for pod in pods if covers(budget, pod) and _home(pod) != _home(budget)]


def name_inside(copy: Object) -> tuple[str, str]:
    """Return the namespace and the name that an object has in its tenant."""
    marks = annotations_of(copy)
    return marks.get("vcluster.loft.sh/object-namespace", ""), marks.get("vcluster.loft.sh/object-name", "")


def _home(copy: Object) -> tuple[str | None, str | None]:
    """Return the cluster and the namespace that an object comes from. A tenant cannot set these two labels."""
    return labels_of(copy).get(SYNCED_LABEL), labels_of(copy).get(_NAMESPACE_LABEL)


def _ask_tenant(host: Kube, cluster: str, namespace: str, pods: list[Object], *, dry_run: bool) -> dict[str, str]:
    """Ask for each eviction. A tenant controls its API's answers, so none of them may end or stall the run."""
    holds: dict[str, str] = {}
    if not dry_run:
        # A run that has lost its lock must not evict, through whichever API.
        host.before_write()
    try:
        with tenant_api(host, cluster, namespace) as inside:
            turn = Deadline(TURN_SECONDS)
            for pod in pods:
                if holds and not turn.remaining:
                    raise Failure("it answers too slowly")
                holds[full_name(pod)] = _evict(host, inside, pod, dry_run=dry_run)
    except Failure as failure:
        why = _short(failure.reason if isinstance(failure, ApiError) else failure.cause)
        unasked = f"only the API of {cluster} can judge its budget, and that failed: {why}"
        holds = {**dict.fromkeys(map(full_name, pods), unasked), **holds}
    return holds


def _evict(host: Kube, inside: Kube, copy: Object, *, dry_run: bool) -> str:
    namespace, name = name_inside(copy)
    if namespace != _home(copy)[1] or not re.fullmatch(r"[a-z0-9][-.a-z0-9]*", name):
        return "its annotations do not name its original in the tenant"
    original = inside.get(POD, name, namespace)
    uid = annotations_of(copy).get("vcluster.loft.sh/object-uid")
    if original and dig(original, "metadata.uid") == uid and not is_terminating(original):
        try:
            request_eviction(inside, original, dry_run=dry_run)
        except ApiError as error:
            # After any other fault, such as a webhook that hangs, the tenant's next pod would only wait as long.
            if not 400 <= error.status < 500 and "more than one PodDisruptionBudget" not in error.reason:
                raise
            return f"in its tenant: {_short(error.reason)}"
    elif not dry_run:
        # No budget counts this copy any more, and the syncer has not removed it.
        delete_pod(host, copy)
    return ""


@contextlib.contextmanager
def tenant_api(host: Kube, cluster: str, namespace: str) -> Iterator[Kube]:
    """Yield a client for a tenant's API: at its published address, or else through a forwarded port."""
    if is_stopped(find_workload(host, cluster, namespace)):
        raise Failure("its control plane is paused")
    servers = [pod for pod in host.find(POD, namespace, labels=own_pods(cluster)) if _is_serving(pod)]
    # In a tenant's own cluster that Secret is the tenant's to write, and could send this machine to any address.
    published = None if host.configuration.is_tenants else published_kubeconfig(host, cluster, namespace)
    endpoint = published["clusters"][0]["cluster"]["server"] if published else ""
    local = f"https://localhost:{_API_PORT}"
    admin = exported_kubeconfig(host, host.run, cluster, namespace, endpoint or local)
    if not servers or not admin:
        raise Failure("its control plane is not ready")
    with connect(tenant_connection(host, admin), host.run) as direct:
        direct.recovery_seconds = 0
        if endpoint and is_addressable(endpoint) and _answers(direct):
            yield direct
            return
        # The host's Service proxy would drop the client certificate.
        route = replace(direct.configuration, host=local, dial=partial(ForwardedPort, host, servers[0], _API_PORT))
        with contextlib.closing(Kube(route, host.run, None, ())) as forwarded:
            forwarded.recovery_seconds = 0
            yield forwarded


def _is_serving(pod: Object) -> bool:
    return condition(pod, "Ready").get("status") == "True" and not is_terminating(pod)


def _answers(kube: Kube) -> bool:
    try:
        kube.request("GET", "/api", retry=False)
    except ApiError:
        return False
    return True


def _short(text: str) -> str:
    """Return a tenant's words as one short line of printable characters."""
    return "".join(each if each.isprintable() else " " for each in text[:_LONGEST_REASON])
