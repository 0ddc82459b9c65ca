"""Internal: whether the host enforces network policy. This is the one check that writes, and only for its own probe."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from ..._core.data import Object
from ..._core.errors import Failure, counted
from ..._core.run import Run
from ..._kube.api_error import ApiError
from ..._kube.client import Kube
from ..._site.gateway.keys import STORED_KEYS
from ..._state.tenant_record import read_record
from ..._systems.infiniband.findings import FAIL, PASS
from ..._systems.network_plugin.gate import ENFORCE_FIX
from ..._systems.network_plugin.objects import NAMESPACE, mirrored
from ..._systems.network_plugin.probe import most_due, probe, ready_nodes
from ..._systems.network_plugin.results import faults_of, on_nodes, read_results
from ..declared import Declared
from .checks import FLEET, Probe, Result, failed, not_checked, passed
from .scope import Scope

CHECK = "network-enforcement"
_ENFORCED = "only the allowed connection got through"
_SETTINGS = ("network_policy_enforced", "probe_image", "image_registry")


def check_enforcement(kube: Kube, run: Run, declared: Declared, scope: Scope) -> Iterator[Result]:
    """Probe the failed and least recently probed nodes. An earlier failure stands until its node passes."""
    settings = {name: declared.setting("", name) for name in _SETTINGS}
    word = settings["network_policy_enforced"]
    if word:
        yield not_checked(CHECK, FLEET, "tenant_network_policy_enforced is true: the operator's word, without a probe.")
        return
    nodes = ready_nodes(kube)
    stored = read_results(kube)
    due = most_due(nodes, stored)
    obstacle = "tenant_network_policy_enforced is false" if word is False else _probe(kube, run, settings, due)
    results = {node: result for node, result in read_results(kube).items() if node in nodes}
    faults, times = faults_of(results), sorted(result.time for result in results.values())
    probes = _probes(result.fault for node, result in results.items() if result != stored.get(node))
    fix = f"{ENFORCE_FIX[0].upper()}{ENFORCE_FIX[1:]}."
    if faults or word is False:
        last = max((results[node].time for node in faults), default="")
        evidence = f"At {last}, {on_nodes(faults)}." if faults else f"{obstacle}."
        yield failed(CHECK, FLEET, evidence, fix, "" if _is_relied_on(kube, scope.claims) else "low").after(probes)
    elif obstacle:
        earlier = f" Earlier probes passed on {counted(len(times), 'node')}, the last at {times[-1]}." if times else ""
        yield not_checked(CHECK, FLEET, f"Not probed: {obstacle}.{earlier}").after(probes)
    else:
        evidence = f"At {times[-1]}, {_ENFORCED} on {counted(len(due), 'node')}."
        rest = f" Of all {len(nodes)}, {len(times)} have passed since {times[0]}." if len(due) < len(nodes) else ""
        yield passed(CHECK, FLEET, evidence + rest).after(probes)


def _probes(faults: Iterable[str]) -> Iterator[Probe]:
    """Yield a probe for each outcome. The fault of a node that enforces the policies is empty."""
    for fault, count in Counter(faults).items():
        what = f"connections that the policies allow and forbid, on {counted(count, 'node')}"
        yield Probe(what, fault or _ENFORCED, FAIL if fault else PASS)


def _probe(kube: Kube, run: Run, settings: Object, nodes: Collection[str]) -> str:
    """Probe the nodes, and return what kept any from being probed, or an empty string."""
    if run.check_mode or not nodes:
        return "check mode starts no pod" if nodes else "no node is ready"
    try:
        return on_nodes(
            probe(kube, run, nodes, mirrored(settings["probe_image"], settings["image_registry"])).obstacles
        )
    except ApiError as error:
        if error.status != 403:
            raise
        return f"this account may not run pods in {NAMESPACE} ({error.reason})"


def _is_relied_on(kube: Kube, tenants: Collection[str]) -> bool:
    """Say whether the host has the gateway, or a tenant that is not known to be trusted."""
    try:
        is_trusted = all(record and record.spec.trusted for record in (read_record(kube, name) for name in tenants))
    except Failure:
        return True
    return not is_trusted or bool(STORED_KEYS.get(kube))
