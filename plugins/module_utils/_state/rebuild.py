"""Internal: rebuild lost holds, and a lost claim from the tenant's record, namespace, queue, nodes and partition.

A source that is gone says nothing. Two that disagree put the claim in doubt, since either could be the wrong one.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from .._core.data import Object, dig
from .._core.domains import overlap
from .._core.errors import Failure
from .._core.names import HELD_LABEL, SETTING, SHARED_LABEL, STATE_NAMESPACE, SYNCED_LABEL, TENANT_LABEL
from .._core.run import Run
from .._core.stored import Damaged
from .._kube.client import Kube
from .._kube.drain import running_pods
from .._kube.kinds import NAMESPACE, NODE, SECRET
from .._kube.objects import annotations_of, labels_of, name_of, namespace_of
from .._systems.infiniband.base.guids import parse_guids
from .._systems.infiniband.base.pkeys import parse_pkey, parse_pkeys
from .._systems.kai.capacity import DEFAULT_POOL, node_pool_of
from .._systems.kai.queue import QUEUE, owner_of_queue, queue_name
from .._systems.vcluster.request import default_namespace
from .._systems.vcluster.workload import find_workload, is_paused
from .claim import Claim, Claims, default_department
from .gpu_quota import guarantees_of, named_gpus, own_gpus, plain_gpus
from .hold import AWAITING_ACCEPTANCE, AWAITING_CLEANING, QUARANTINED, Holds, rebuilt_hold
from .node_policy import listed_holds
from .ports import Store, parse_node_guids
from .served import domains_of, hosts_of
from .spec import TenantSpec
from .tenant_record import read_record, record_name

# Proxies refuse long URLs, so the names that do not fit into a selector are filtered on the client.
_LONGEST_SELECTOR = 4000


@dataclass(frozen=True)
class Gap:
    """A tenant that exists without a readable claim."""

    name: str
    fault: str
    claim: Claim
    """The rebuilt claim. If in doubt, it is the widest that fits, which is good enough to remove the tenant."""
    doubt: str = ""
    lacks_pkey: bool = False
    """Whether the PKey is unknown because the site has partitions and they were not read."""

    @property
    def refusal(self) -> Failure:
        if self.lacks_pkey:
            fix = "set ib_fabric_backend and the fabric's other variables for this run."
        else:
            fix = (
                "correct the one that is wrong, restore the entry from a backup, write it by hand as "
                f"docs/backup.md shows, or offboard {self.name}."
            )
        return Failure(f"{self.fault}, and cannot be rebuilt: {self.doubt}", fix)


def unclaimed_tenants(kube: Kube, claims: frozenset[str]) -> set[str]:
    """Find the tenants that have a record, a control plane or a queue, and no claim."""
    known = ",".join(sorted(claims)) + ","
    excluded = known[:_LONGEST_SELECTOR].rpartition(",")[0]
    labels = f"{TENANT_LABEL},{TENANT_LABEL} notin ({excluded})" if excluded else TENANT_LABEL

    def owners(items: list[Object]) -> dict[str, str]:
        return {name_of(item): labels_of(item)[TENANT_LABEL] for item in items}

    records = kube.find_metadata(SECRET, STATE_NAMESPACE, labels=labels)
    namespaces = kube.find_metadata(NAMESPACE, labels=labels)
    recorded = {name for secret, name in owners(records).items() if secret == record_name(name)}
    labelled = {name for namespace, name in owners(namespaces).items() if namespace == default_namespace(name)}
    # Offboarding leaves a namespace that also holds another cluster.
    unrecorded = labelled - recorded - claims
    alive = {name for name in unrecorded if find_workload(kube, name, default_namespace(name)) or _queue(kube, name)}
    return (recorded | alive) - claims


def rebuild_claims(kube: Kube, faults: Mapping[str, str], claims: Claims, partitions: Object | None) -> dict[str, Gap]:
    """Rebuild each named tenant's claim. The partitions are what the role ib_fabric read, if it was asked."""
    nodes, known, gaps = {name_of(node): node for node in kube.find(NODE)}, dict(claims), {}
    for name, fault in faults.items():
        gaps[name] = _Evidence(kube, name, nodes, known, partitions).gap(fault)
        known[name] = gaps[name].claim
    return gaps


def shown_holds(kube: Kube) -> Holds:
    """Find the holds that nodes' labels show, and those in the node policy, which also has nodes that are away."""
    marks = {name_of(node): labels_of(node) for node in kube.find(NODE, labels=HELD_LABEL)}
    reasons = {node: labels[HELD_LABEL] for node, labels in marks.items()} | listed_holds(kube)
    # These labels come off only after a drain. A node that awaits its cleaning was drained before it was held.
    in_use = {node for node, labels in marks.items() if labels.keys() & {TENANT_LABEL, SHARED_LABEL}}
    return {
        node: replace(rebuilt_hold(reason), is_draining=node in in_use and reason != AWAITING_CLEANING)
        for node, reason in reasons.items()
    }


class _Evidence:
    """What the cluster shows of one tenant."""

    def __init__(self, kube: Kube, name: str, nodes: Object, others: Claims, partitions: Object | None) -> None:
        self._kube, self._name, self._nodes, self._others, self._partitions = kube, name, nodes, others, partitions
        self._namespace = default_namespace(name)
        self._settings = annotations_of(kube.get(NAMESPACE, self._namespace))
        labelled = kube.find(QUEUE, labels=f"{TENANT_LABEL}={name}")
        self._queues = {node_pool_of(each): each for each in labelled if owner_of_queue(name_of(each)) == name}
        self._spec: TenantSpec | None = None
        with contextlib.suppress(Damaged):
            record = read_record(kube, name)
            self._spec = record.spec if record else None
        self._doubts: list[str] = []

    def gap(self, fault: str) -> Gap:
        isolation, runai = self._isolation(), self._runai()
        nodes = self._machines() if isolation == "private" else self._host_nodes()
        lacks_pkey = bool(nodes) and self._partitions is None and bool(Store(self._kube, Run()).facts.pkeys)
        if lacks_pkey:
            self._doubts.insert(0, "only the fabric knows its PKey")
        has_queue = isolation != "private" and not runai
        paused = not self._open_pools() and is_paused(find_workload(self._kube, self._name, self._namespace))
        guarantees = {DEFAULT_POOL: 0} if isolation == "private" else self._guarantees(nodes, is_paused=paused)
        claim = Claim(
            isolation,
            department=self._department(isolation) if has_queue else "",
            nodes=nodes,
            pkey=self._pkey(nodes),
            arriving=[] if isolation == "private" else list(filter(self._serves_others, nodes)),
            # Assume a survey's pause: unlike the inventory's, only a deliberate answer ends it.
            paused="survey" if paused else "",
            runai=runai,
            labels=self._spec.labels if self._spec else {},
            domains=self._domains(),
            hosts=hosts_of(self._spec) if self._spec else [],
            former_pools=sorted(self._queues.keys() - {DEFAULT_POOL, *guarantees}),
        ).guaranteed(guarantees)
        return Gap(self._name, fault, claim, next(iter(self._doubts), ""), lacks_pkey)

    def _agreed(self, variable: str, recorded: Any, source: str, shown: Any) -> Any:
        """Return the recorded value, or else the other source's. Note a doubt if both are set and differ."""
        if None not in (recorded, shown) and recorded != shown:
            self._doubts.append(f"its record has tenant_{variable} {recorded}, but {source} has {shown}")
        return shown if recorded is None else recorded

    def _isolation(self) -> str:
        recorded, shown = self._spec and self._spec.isolation, self._settings.get(f"{SETTING}isolation")
        isolation = self._agreed("isolation", recorded, f"namespace {self._namespace}", shown)
        if isolation is None:
            self._doubts.append("neither a record nor a namespace tells its tenant_isolation")
        return str(isolation or "dedicated")

    def _runai(self) -> str:
        if self._spec is None and f"{SETTING}scheduler" in self._settings:
            self._doubts.append("it has no record, which alone tells its tenant_runai")
            # Offboarding then looks for a central registration.
            return "central"
        return self._spec.runai if self._spec else ""

    def _domains(self) -> list[str]:
        """Return the recorded domains, and any that admission still lets it serve."""
        shown = self._settings.get(f"{SETTING}domains", "").split(",")
        domains = sorted({*filter(None, shown), *(domains_of(self._spec) if self._spec else ())})
        for other, claim in self._others.items() if domains else ():
            for domain in (one for one in domains for theirs in claim.domains if overlap(one, theirs)):
                self._doubts.append(f"domain {domain} seems to be both its and tenant {other}'s")
        return domains

    def _department(self, isolation: str) -> str:
        recorded, shown = (
            self._spec and (self._spec.department or default_department(isolation)),
            dig(self._queues.get(DEFAULT_POOL), "spec.parentQueue"),
        )
        return str(self._agreed("department", recorded, f"queue {self._name}", shown) or "")

    def _open_pools(self) -> list[str]:
        return [pool for pool, queue in self._queues.items() if dig(queue, "spec.resources.gpu.limit", 0) != 0]

    def _guarantees(self, nodes: list[str], *, is_paused: bool) -> Mapping[str, float]:
        """Return the guarantee in each node pool. Where the spec leaves it to the nodes, the queue knows best."""
        spec = self._spec or TenantSpec()
        shown = {pool: dig(queue, "spec.resources.gpu.quota") for pool, queue in self._queues.items()}
        own = own_gpus(spec, (self._nodes[node] for node in nodes if node in self._nodes))
        # An open queue of a dedicated tenant also stands for a node that is away.
        own |= {pool: 0 for pool in self._open_pools() if pool not in own and (nodes or not self._spec)}
        try:
            expected = guarantees_of(spec, own)
        except Failure as failure:
            self._doubts.append(failure.cause)
            return own or {DEFAULT_POOL: 0}
        if is_paused:
            return dict.fromkeys(expected, 0)

        def agreed(pool: str, gpus: float) -> float:
            is_recorded = self._spec and (not nodes or plain_gpus(spec) is not None or pool in named_gpus(spec))
            source = f"queue {queue_name(self._name, pool)}"
            found: float | None = self._agreed("gpus", gpus if is_recorded else None, source, shown.get(pool))
            return gpus if found is None else max(found, 0)

        return {pool: agreed(pool, gpus) for pool, gpus in expected.items()}

    def _machines(self) -> list[str]:
        if self._spec is None:
            self._doubts.append("it has no record, which alone lists its machines")
        return sorted(filter(self._is_free, self._spec.nodes if self._spec else []))

    def _host_nodes(self) -> list[str]:
        marked = {name for name, node in self._nodes.items() if self._name in marked_for(node)}
        recorded = marked if self._spec is None else set(self._spec.nodes)
        for name in sorted(marked - recorded):
            self._doubts.append(f"node {name} is marked for it, but its record does not list that node")
        nodes = sorted(filter(self._is_free, marked | recorded))
        for name in filter(self._nodes.get, nodes):
            labels = labels_of(self._nodes[name])
            is_set_aside = name in marked and labels.get(HELD_LABEL) in (QUARANTINED, AWAITING_ACCEPTANCE)
            if labels.get(TENANT_LABEL) != self._name and not is_set_aside:
                self._doubts.append(f"it seems to hold node {name}, which lacks the label {TENANT_LABEL}={self._name}")
        return nodes

    def _is_free(self, node: str) -> bool:
        rivals = {name for name, claim in self._others.items() if node in claim.nodes}
        for rival in sorted(rivals.union(marked_for(self._nodes.get(node))) - {self._name}):
            self._doubts.append(f"node {node} seems to be both its and tenant {rival}'s")
            return False
        return True

    def _serves_others(self, node: str) -> bool:
        """Say whether a node that was never handed over still runs other tenants' pods, which a cleaning would harm."""
        if node not in self._nodes or TENANT_LABEL in labels_of(self._nodes[node]):
            return False
        pods = running_pods(self._kube, node)
        return any(SYNCED_LABEL in labels_of(pod) and namespace_of(pod) != self._namespace for pod in pods)

    def _pkey(self, nodes: list[str]) -> int:
        if not nodes or self._partitions is None:
            return 0
        found = sorted(self._partitions_of(nodes, self._partitions))
        pool = parse_pkey("ib_fabric_pool_pkey", self._partitions["pool_pkey"])
        owners = {claim.pkey: name for name, claim in self._others.items()}
        if len(found) > 1:
            self._doubts.append(f"its nodes' ports are in partitions {' and '.join(map(hex, found))}")
        for pkey in filter(owners.get, found):
            self._doubts.append(f"its nodes' ports are in partition {pkey:#x}, which is tenant {owners[pkey]}'s")
        recorded = self._spec.ib_pkey if self._spec else None
        self._agreed("ib_pkey", recorded and hex(recorded), "the fabric", hex(found[0]) if found else None)
        return next((pkey for pkey in (*found, recorded) if pkey and pkey != pool and pkey not in owners), 0)

    def _partitions_of(self, nodes: list[str], fabric: Object) -> Iterator[int]:
        given = parse_node_guids("ib_fabric_node_guids", fabric["node_guids"])
        guids = set(Store(self._kube, Run()).facts.with_nodes(given).guids(nodes))
        shared = parse_pkeys("ib_fabric_shared_pkeys", fabric["shared_pkeys"])
        for partition in fabric["found"]:
            pkey, members = int(partition["pkey"], 16), [member["guid"] for member in partition["members"]]
            if pkey not in shared and guids.intersection(parse_guids("a member", members)):
                yield pkey


def _queue(kube: Kube, name: str) -> Object | None:
    queue = kube.get(QUEUE, name)
    return queue if labels_of(queue).get(TENANT_LABEL) == name else None


def marked_for(node: Object | None) -> set[str]:
    """Return the tenants that a node's label and taint name."""
    tainted = (taint.get("value") for taint in dig(node, "spec.taints", []) if taint["key"] == TENANT_LABEL)
    return set(filter(None, [labels_of(node).get(TENANT_LABEL), *tainted]))
