"""Internal: audit one tenant. The inventory is compared with its record, and all else with that record."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Callable

from ..._core.data import Object
from ..._core.names import STATE_NAMESPACE
from ..._core.run import Change, Deadline, Run, Subject
from ..._helm.program import helm_for
from ..._kube.connection import connect
from ..._kube.rollout import rollout_pending
from ..._kube.view import View
from ..._state.claim import Claim
from ..._state.ledger import Ledger
from ..._state.restore_mark import how_to_restore
from ..._state.spec import TenantSpec
from ..._state.tenant_record import printable_records, read_record, record_name
from ..._systems.vcluster.access import Access, ensure_access, tenant_connection
from ..._systems.vcluster.workload import find_workload, is_stopped
from ..._tenant.access.login import Login
from ..._tenant.checks import LEDGER
from ..._tenant.fences.queues import QUOTA
from ..._tenant.hardware.counted_nodes import failed_nodes
from ..._tenant.input.request import TenantRequest
from ..._tenant.input.tenant import Tenant, checked_tenant
from ..._tenant.input.variables import PREFIX
from ..._tenant.job import Job, Onboarding
from ..._tenant.layer import Evidence
from ..._tenant.layers import LAYERS
from ..._tenant.pausing import choose_pause
from ..._tenant.phases import ensure_inside, ensure_on_host
from ..._tenant.reading import wanted_record
from ..._tenant.remote_steps import RemoteSteps
from ..declared import Declared
from ..upgrade.mark import read_mark
from .budgets import check_budgets
from .checks import Result, failed, guarded, not_checked, passed
from .credentials import Neighbours, probe_credentials
from .drift import describe, drift_results, offboarding, onboarding
from .evasions import probe_evasions
from .expiry import check_expiry
from .health import check_rollouts, check_stacks
from .holdings import check_counted, check_placement
from .network import check_network_policies
from .node_health import check_gpu_health
from .rdma import check_rdma
from .sampling import Sampler
from .scope import Scope
from .serving import check_domains
from .shares import check_gap
from .storage import check_datasets
from .usage import Usage, read_queues, read_usage, refused_pods

_ON_HOST = ("ledger", "namespace", "queue", "nodes", "release", "cluster")
_PROBED = ("evasions", "network-policy", "expiry")
_THROUGH_ITS_API = ("credentials", "access", "defaults", "stacks")


@dataclass(frozen=True)
class Site:
    """What the audits of all tenants share."""

    kube: View
    declared: Declared
    answered: frozenset[str]
    """The names of the extra variables."""
    scope: Scope
    neighbours: Neighbours
    sampler: Sampler
    certificate_days: int
    now: datetime


@dataclass
class Examined:
    name: str
    results: list[Result] = field(default_factory=list)
    spec: TenantSpec = field(default_factory=TenantSpec)
    usage: Usage | None = None
    """The usage in a private tenant's own cluster."""
    queues: list[Object] = field(default_factory=list)
    refused: list[Object] = field(default_factory=list)


def examine_tenant(site: Site, run: Run, name: str) -> Examined:
    # A separate Run holds the secrets found in this cluster, so that a tenant cannot redact another's evidence.
    own = Run(check_mode=True)
    examined = _Examiner(site, own, name).examine()
    examined.results = [result.redacted(own).redacted(run) for result in examined.results]
    return examined


class _Examiner:
    def __init__(self, site: Site, run: Run, name: str) -> None:
        self._site, self._kube, self._run, self._name = site, site.kube, run, name
        self._claim = site.scope.claims.get(name)
        self._examined = Examined(name)
        # Each is known once the step that finds it has worked.
        self._request: TenantRequest
        self._tenant: Tenant | None = None
        self._job: Onboarding | None = None
        self._access: Access | None = None

    def examine(self) -> Examined:
        if gap := self._site.scope.gaps.get(self._name):
            self._examined.results.append(check_gap(gap, self._name))
        self._look(["inventory"], self._inventory)
        if tenant := self._tenant:
            self._examined.spec = tenant.spec
            self._look(_ON_HOST, self._on_host)
            pools = list((self._job.wanted if self._job else self._claim or Claim("")).guarantees)
            if not tenant.is_private:
                self._look(
                    ["evasions"], lambda: probe_evasions(self._kube, self._in_use(tenant), pools, self._site.sampler)
                )
                self._look(["budgets"], lambda: check_budgets(self._kube, tenant))
                self._look(["rdma"], lambda: check_rdma(self._kube, tenant))
            if tenant.has_host_queue:
                self._look(["counted"], lambda: check_counted(self._kube, tenant, pools, self._site.now))
            if tenant.spec.isolation == "shared":
                self._look(["placement"], lambda: check_placement(self._kube, tenant))
            if tenant.spec.nodes and not tenant.is_private:
                self._look(["rollouts"], lambda: check_rollouts(self._kube, self._name))
            self._look(["network-policy"], lambda: check_network_policies(self._kube, tenant))
            site = self._site
            self._look(["domains"], lambda: check_domains(self._kube, tenant, site.scope.claims))
            self._look(["expiry"], lambda: check_expiry(self._kube, self._name, site.certificate_days, site.now))
            self._look_inside(tenant)
            so_far, is_paused = self._examined.results, bool(self._claim and self._claim.paused)
            self._look(["datasets"], lambda: check_datasets(self._kube, tenant, so_far, is_paused=is_paused))
        else:
            self._skip((*_ON_HOST, *_PROBED, *_THROUGH_ITS_API), "It has no spec to be compared with.")
        return self._examined

    def _in_use(self, tenant: Tenant) -> Tenant:
        """Return the tenant with its held nodes last, since even an honest pod is refused there."""
        nodes = sorted(tenant.spec.nodes, key=self._site.scope.holds.__contains__)
        return replace(tenant, spec=replace(tenant.spec, nodes=nodes))

    def _look(self, checks: Iterable[str], look: Callable[[], Iterable[Result]]) -> None:
        self._examined.results += guarded(checks, self._name, look)

    def _skip(self, checks: Iterable[str], why: str) -> None:
        done = {result.check for result in self._examined.results}
        self._examined.results += [not_checked(check, self._name, why) for check in checks if check not in done]

    def _drift(self, job: Job, *, is_inside: bool) -> list[Result]:
        """Report what was rehearsed since the last call, each change under the check that its layer chooses."""
        layers, found = {layer.name: layer for layer in LAYERS}, []
        for change in self._run.changes:
            check = layers[change.layer].audit_of(change.subject, job, is_inside=is_inside)
            # A claim that is missing is a finding already.
            if check and not (check == LEDGER and self._name in self._site.scope.gaps):
                # Redact before any value is truncated, which would leave the start of a secret visible.
                before, after = self._run.redact([change.before, change.after])
                found.append((check.name, replace(change, before=before, after=after)))
        self._run.changes.clear()
        return list(drift_results(self._name, found))

    def _passed(self, evidence: Iterable[Evidence]) -> list[Result]:
        return [passed(check.name, self._name, text) for each in evidence for check, text in each.items()]

    def _inventory(self) -> Iterator[Result]:
        name, claim, stored = self._name, self._claim, read_record(self._kube, self._name)
        if claim and claim.closing:
            yield failed("ledger", name, "Its offboarding has begun, and not ended.", f"Run {offboarding(name)}.")
            return
        if claim and claim.restoring:
            evidence = "Its restore has begun, and has not ended."
            yield failed("ledger", name, evidence, f"Unless that still runs, run {how_to_restore(name)}.")
            return
        if stored is None:
            if name in self._site.scope.declared:
                evidence = "It is in the inventory, and has no record of being onboarded."
                yield failed("inventory", name, evidence, f"Run {onboarding(name)}.", "high")
            elif claim:
                evidence = f"Its record, Secret {STATE_NAMESPACE}/{record_name(name)}, is missing."
                fix = "Run restore.yml for the whole site, or put the tenant in the inventory with all its variables."
                yield failed("inventory", name, evidence, fix, "high")
            return
        request = self._site.declared.request(name)
        # Rehearse as a survey without answers, which follows the record, so an inventory edit is only one finding.
        machines = {*stored.spec.nodes, *(claim.nodes if claim else ())}
        self._request = replace(request, origin="survey", machines=machines)
        self._tenant = checked_tenant(request, stored.given, stored.chosen)
        if request.origin == "survey":
            if stored.origin == "survey":
                yield passed("inventory", name, "A survey made it, so its record decides.")
            return

        answered = frozenset(each.removeprefix(PREFIX) for each in self._site.answered)
        old, new = printable_records(stored, wanted_record(replace(request, answered=answered), self._run, stored))
        if claim and old:
            wanted = choose_pause(self._run, request, self._tenant, claim).by
            old["state"], new["state"] = ("paused" if by else "present" for by in (claim.paused, wanted))
        if old == new:
            yield passed("inventory", name, "Its variables are those that it was last onboarded with.")
        else:
            old, new = ({PREFIX + key: value for key, value in side.items()} for side in self._run.redact([old, new]))
            evidence = describe(Change(Subject("record", name, "Its record is not what the inventory says"), old, new))
            yield failed("inventory", name, evidence, f"Run {onboarding(name)}.")

    def _on_host(self) -> Iterator[Result]:
        name, request = self._name, self._request
        job = Job(self._kube, self._run, RemoteSteps({}), request, Ledger(self._kube, self._run), self._deadline())
        try:
            with helm_for(self._kube, request.helm_binary) as helm:
                self._job = job = ensure_on_host(job, helm)
        finally:
            yield from self._drift(job, is_inside=False)
        yield from self._passed(layer.evidence(job) for layer in LAYERS)
        yield from _versions(job)
        for node, why in failed_nodes(job):
            fix = f"Run {onboarding(name)}, which takes a free node of its model, or says why it cannot."
            yield failed("nodes", name, f"Node {node} is to be replaced ({why}).", fix, "high")
        if mark := read_mark(self._kube, request.namespace):
            evidence = f"Its upgrade from vCluster {mark.before.chart_version} has not passed its health gate."
            yield failed("release", name, evidence, "Run upgrade-tenants.yml.", "medium")
        if job.installed.is_paused:
            yield not_checked("release", name, "Its objects are not compared while it is paused.")
        if job.wanted.paused:
            yield passed("cluster", name, "It is paused on purpose, and so runs no pod.")
        elif job.installed.is_paused:
            fix = f"Run {onboarding(name)} -e tenant_state=present, or declare tenant_state: paused."
            yield failed("cluster", name, "Its control plane was stopped by hand.", fix)
        else:
            yield from self._cluster(job)

    def _cluster(self, job: Onboarding) -> Iterator[Result]:
        name, cluster = self._name, job.tenant.cluster
        with self._run.in_layer(Login().name):
            access = ensure_access(self._kube, self._run, cluster, job.installed, self._deadline(), wait=False)
        workload = find_workload(self._kube, name, cluster.namespace)
        fault = rollout_pending(workload) if workload and not is_stopped(workload) else "it does not run"
        if fault or not access.is_ready:
            evidence = f"Its control plane is not well: {fault or f'{access.endpoint} does not let us in'}."
            fix = f"See kubectl describe pods -n {cluster.namespace} -l app=vcluster, and run {onboarding(name)}."
            yield failed("cluster", name, evidence, fix)
        else:
            yield passed("cluster", name, f"Its API answers at {access.endpoint}.")
        self._access = job.access = access

    def _look_inside(self, tenant: Tenant) -> None:
        job, access = self._job, self._access
        if job and access and access.is_reachable and (admin := access.admin_kubeconfig):
            neighbours = self._site.neighbours
            self._look(["credentials"], lambda: probe_credentials(self._kube, self._run, self._name, admin, neighbours))
            self._look(["access", "defaults"], lambda: self._inside(job))
            self._look(["stacks"], lambda: self._health(tenant, admin))
            return
        is_paused = job and job.installed.is_paused
        why = "It is paused." if is_paused else "Its API was not reached from here."
        self._skip((*_THROUGH_ITS_API, *(("nodes", "queue") if tenant.is_private else ())), why)

    def _inside(self, job: Onboarding) -> Iterator[Result]:
        try:
            ensure_inside(job)
        finally:
            yield from self._drift(job, is_inside=True)
        yield from self._passed(layer.evidence_inside(job) for layer in LAYERS)
        if why := self._run.skipped.get("Run:ai project"):
            yield not_checked(QUOTA.name, self._name, why)

    def _health(self, tenant: Tenant, admin: Object) -> Iterator[Result]:
        name, examined = self._name, self._examined
        with connect(tenant_connection(self._kube, admin), self._run) as client:
            inside = View(client)
            inside.recovery_seconds = self._kube.recovery_seconds
            yield from check_stacks(inside, self._run, name)
            if tenant.is_private:
                yield from check_rollouts(inside, name, is_own_cluster=True)
                yield from check_gpu_health(inside, name, self._request.settings["node_conditions"], self._site.now, {})
                examined.usage = read_usage(inside, lambda _pod: name, lambda _node: name)
                examined.queues = read_queues(inside)
            else:
                examined.refused = list(refused_pods(self._kube, inside, name, tenant.namespace))

    def _deadline(self) -> Deadline:
        return Deadline(self._request.settings["timeout"])


def _versions(job: Onboarding) -> Iterator[Result]:
    cluster, installed = job.tenant.cluster, job.installed
    for what, wanted, found in (
        ("vCluster", cluster.chart.version, installed.chart_version),
        ("Kubernetes", cluster.kubernetes_version, installed.kubernetes_version),
    ):
        if wanted and wanted != found:
            evidence = f"It runs {what} {found}, and the inventory says {wanted}."
            yield failed("inventory", cluster.name, evidence, "Run upgrade-tenants.yml.", "low")
