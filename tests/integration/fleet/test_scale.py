"""What keeps a run's cost from growing with the fleet, and that it hides no drift. No control plane starts here."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.names import OURS, SYNCED_LABEL
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit import credentials, sampling
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit import fleet as auditing
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.view import fleet_view
from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.program import helm_for
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import client, conflicts, kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.view import View, WideView
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.ledger import Ledger
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import QUEUE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.onboard import onboard
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.reading import read_request
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.remote_steps import RemoteSteps
from tests.support import running as running_module
from tests.support.cluster import edit, existing, gpu_pod, kubectl, pod, ready_for_pods, running
from tests.support.declared import declared
from tests.support.fleet import evidence, statuses
from tests.support.planning import Planner, verdicts
from tests.support.running import eventually

pytestmark = pytest.mark.slow

SHARED = [f"many-{number}" for number in range(5)]
HOSTS = {
    **{name: {"gpus": 1} for name in SHARED},
    "lone-0": {"nodes": ["gpu-07"]},
    "lone-1": {"nodes": ["gpu-08"]},
}
ONE, NAMESPACE = "many-0", "tenant-many-0"
SYNCED = {SYNCED_LABEL: ONE, "vcluster.loft.sh/namespace": "default"}


@pytest.fixture(scope="module")
def shared_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("shared")


@pytest.fixture(scope="module")
def onboarding(audit, module_tenants, shared_folder):
    """The requests of all shared tenants but the first, which come at once as the forks of one task do."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(running_module, "Run", partial(Run, shared_folder=shared_folder))
        for name in ("lone-0", "lone-1", ONE):
            module_tenants.onboard(name, **HOSTS[name])
        patch.setattr(running_module, "Run", partial(Run, shared_folder=shared_folder, task="one task"))
        with audit.requests(conflicts=False) as through, audit.requests() as requests, ThreadPoolExecutor() as pool:
            list(pool.map(lambda name: module_tenants.onboard(name, **HOSTS[name]), SHARED[1:]))
    return requests, [request for request in requests if requests.count(request) > through.count(request)]


@pytest.fixture
def fleet(onboarding, module_tenants):
    return module_tenants


def test_tenants_that_come_at_once_list_the_nodes_once_and_meet_no_conflict_in_the_ledger(kube, onboarding):
    requests, conflicts = onboarding
    assert len([uri for _verb, uri in requests if uri.startswith("/api/v1/nodes?")]) == 1
    assert [uri for _verb, uri in conflicts if "ledger" in uri] == []
    assert Ledger(kube, Run()).claims().keys() >= HOSTS.keys()
    assert kube.get(QUEUE, "tenants")["spec"]["resources"]["gpu"]["quota"] == len(SHARED)


def test_a_retry_of_the_ledger_lists_no_node_and_ends_in_words(kube, audit, fleet, monkeypatch):
    patch, rivals = client.Kube.patch, []

    def after_a_rival(self, kind, item, changes, **options):
        if item["metadata"]["name"] == "ledger" and self is not kube:
            rivals.append(edit(kube, kind, "ledger", rival(len(rivals)), "gpufleet-system"))
        return patch(self, kind, item, changes, **options)

    def rival(count):
        return {"metadata": {"annotations": {"rival": str(count)}}}

    monkeypatch.setattr(client.Kube, "patch", after_a_rival)
    monkeypatch.setattr(conflicts, "RECOVERY_SECONDS", 1)
    with audit.requests() as requests:
        message = fleet.refusal(ONE, gpus=2)
    assert len(rivals) > 1
    assert len([uri for _verb, uri in requests if uri.startswith("/api/v1/nodes?")]) == 1
    assert "another writer always changed /api/v1/namespaces/gpufleet-system/configmaps/ledger first" in message
    assert "409" not in message


def test_an_idle_plan_makes_the_same_requests_for_three_tenants_as_for_seven(audit, modules, fleet):
    def requests_for(*names):
        with audit.requests() as requests:
            plan = Planner(modules, fleet).plan({name: HOSTS[name] for name in names})
        assert set(verdicts(plan).values()) == {"unchanged"}
        return requests

    few, many = requests_for(*SHARED[:2], "lone-0"), requests_for(*HOSTS)
    # Threads may each ask which kinds are served, before the first has its answer.
    assert len(set(few)) == len(set(many))
    assert all(many.count(each) == 1 for each in many if each[0] == "list")
    assert [uri for _verb, uri in many if "tenant-" in uri] == []


def test_one_tenants_plan_reads_nothing_of_the_others(audit, modules, fleet):
    with audit.requests() as requests:
        Planner(modules, fleet).plan({ONE: HOSTS[ONE]})
    paths = [uri.partition("?")[0] for _verb, uri in requests]
    assert [path for path in paths if "tenant-" in path and NAMESPACE not in path] == []
    assert not {"/api/v1/secrets", "/api/v1/configmaps", "/apis/apps/v1/statefulsets"}.intersection(paths)


def changed(kind, name, changes, namespace=NAMESPACE):
    """Patch an object, and put it back afterwards."""

    @contextlib.contextmanager
    def damage(kube):
        before = kube.get(kind, name, namespace)
        edit(kube, kind, name, changes, namespace)
        try:
            yield
        finally:
            restore(kube, kind, before)

    return damage


def deleted(kind, name, namespace=NAMESPACE):
    @contextlib.contextmanager
    def damage(kube):
        before = kube.get(kind, name, namespace)
        kube.delete(kind, before)
        try:
            yield
        finally:
            kube.create(kind, {**before, "metadata": {**before["metadata"], "resourceVersion": None, "uid": None}})

    return damage


def added(kind, body):
    return lambda kube: existing(kube, kind, body)


def squatter(namespace, labels):
    @contextlib.contextmanager
    def damage(kube):
        ready_for_pods(kube, namespace)
        with existing(kube, kinds.POD, pod("squatter", namespace, labels=labels, nodeName="gpu-07")):
            running(kube, "squatter", namespace)
            yield
        eventually(lambda: not kube.get(kinds.POD, "squatter", namespace))

    return damage


def restore(kube, kind, before):
    def attempt():
        live = kube.get(kind, before["metadata"]["name"], before["metadata"].get("namespace"))
        version = {"resourceVersion": live["metadata"]["resourceVersion"]}
        kube.replace(kind, {**before, "metadata": {**before["metadata"], **version}})

    conflicts.retry_conflicts(attempt)


def labelled(labels):
    return {"metadata": {"labels": labels}}


UNLABELLED = labelled(None)
POLICY, CONFIG, RELEASE = f"{ONE}-workloads", f"vc-config-{ONE}", f"sh.helm.release.v1.{ONE}.v1"
FOREIGN_POLICY = kinds.NETWORK_POLICY.new(
    f"{ONE}-old", NAMESPACE, metadata={"labels": {"gpufleet.io/network-of": ONE}}, spec={"podSelector": {}}
)
LICENCE = kinds.SECRET.new("vcluster-platform-api-key", NAMESPACE, stringData={"host": "192.0.2.1"})
DRIFTS = {
    "an edited Secret": changed(kinds.SECRET, CONFIG, {"data": {"config.yaml": "e30="}}),
    "a Secret without its labels": changed(kinds.SECRET, CONFIG, UNLABELLED),
    "a deleted Secret": deleted(kinds.SECRET, CONFIG),
    "an edited Secret that looks synced": changed(
        kinds.SECRET, CONFIG, {**labelled({SYNCED_LABEL: ONE}), "data": {"config.yaml": "e30="}}
    ),
    "a Secret that somebody else made": added(kinds.SECRET, LICENCE),
    "a release that is not ours": changed(kinds.SECRET, RELEASE, labelled({"gpufleet.io/digest": None})),
    "a failed release": changed(kinds.SECRET, RELEASE, labelled({"status": "failed"})),
    "a damaged record without its labels": changed(
        kinds.SECRET, f"tenant-{ONE}", {**UNLABELLED, "data": {"spec": "e3s="}}, "gpufleet-system"
    ),
    "a lost claim": changed(kinds.CONFIG_MAP, "ledger", {"data": {f"tenant.{ONE}": None}}, "gpufleet-system"),
    "a Role without its labels": changed(kinds.ROLE, f"vc-{ONE}", UNLABELLED),
    "an open policy that looks synced": changed(
        kinds.NETWORK_POLICY, POLICY, {**labelled(SYNCED), "spec": {"ingress": [{}]}}
    ),
    "a deleted policy": deleted(kinds.NETWORK_POLICY, POLICY),
    "an added policy": added(kinds.NETWORK_POLICY, FOREIGN_POLICY),
    "a raised quota": changed(kinds.RESOURCE_QUOTA, f"vc-{ONE}", {"spec": {"hard": {"services.nodeports": "9"}}}),
    "a foreign workload": changed(kinds.STATEFUL_SET, ONE, labelled({"app": "other"})),
    "a namespace without its owner": changed(kinds.NAMESPACE, NAMESPACE, labelled(dict.fromkeys(OURS)), None),
    "a queue without its labels": changed(QUEUE, ONE, UNLABELLED, None),
    "a node out of the pool": changed(kinds.NODE, "gpu-01", labelled({"gpufleet.io/shared": None}), None),
    "a stray node": changed(kinds.NODE, "gpu-01", labelled({"gpufleet.io/tenant": "lone-0"}), None),
    "a dedicated node in the pool": changed(kinds.NODE, "gpu-07", labelled({"gpufleet.io/tenant": None}), None),
    "the host's pod on a dedicated node": squatter("default", {}),
    "a tenant's pod on a dedicated node": squatter(NAMESPACE, SYNCED),
}


def rehearsals(kube, fleet):
    """What a shared and a dedicated tenant would change, or why they would be refused."""
    found = []
    for name in (ONE, "lone-0"):
        run = Run(check_mode=True)
        unset = dict.fromkeys(("answered", "search_path", "machines", "fabric"))
        params = {**fleet.options(name, **HOSTS[name]), **unset, "state": "present", "origin": "inventory"}
        try:
            with helm_for(kube, "helm") as helm:
                onboard(kube, helm, run, RemoteSteps({}), read_request(params, run))
        except Failure as failure:
            found.append(str(failure))
        found += run.changes
    return found


@pytest.mark.parametrize("drift", [None, *DRIFTS])
def test_a_view_finds_the_drift_that_is_found_without_one(kube, fleet, shared_folder, monkeypatch, drift):
    monkeypatch.setattr(kube.run, "shared_folder", shared_folder)
    with DRIFTS[drift](kube) if drift else contextlib.nullcontext():
        wide = fleet_view(kube, kube.run, HOSTS)
        assert isinstance(wide, WideView)
        found = rehearsals(kube.at(kube.configuration.host), fleet)
        assert bool(found) == bool(drift)
        assert rehearsals(wide, fleet) == found
        assert rehearsals(View(kube), fleet) == found


def audit_report(modules, fleet, folder, **options):
    hosts = {name: fleet.options(name, **HOSTS[name])["variables"] for name in HOSTS}
    inventory = declared(fleet, {}, {"audit_output_dir": folder})
    inventory["tenants"] = {name: {"variables": variables} for name, variables in hosts.items()}
    modules.run("tenant_audit", inventory=inventory, **options)
    return json.loads((folder / "audit.json").read_text())


def test_one_tenants_audit_in_a_large_fleet_reads_no_other_tenants_secrets_or_pods(
    kube, audit, modules, fleet, monkeypatch, tmp_path
):
    with existing(kube, kinds.POD, gpu_pod(ONE, namespace=NAMESPACE, labels=SYNCED)):
        node = running(kube, "train", NAMESPACE)["spec"]["nodeName"]
        whole = audit_report(modules, fleet, tmp_path, limit=[ONE])
        monkeypatch.setattr(auditing, "_MOST_OTHERS_READ", 2)
        monkeypatch.setattr(credentials, "_NEXT_FEW", 1)
        with audit.requests() as requests:
            report = audit_report(modules, fleet, tmp_path, limit=[ONE])
    assert (whole["is_partial"], report["is_partial"]) == (False, True)
    assert (report["results"], report["tenants"]) == (whole["results"], whole["tenants"])
    assert [(each["name"], each["used"]) for each in report["nodes"]] == [(node, {ONE: 1})]
    assert {each["name"] for each in report["queues"]} == {ONE, "tenants"}
    assert "show only what the audited tenants have" in (tmp_path / "audit.html").read_text()

    others = [uri for _verb, uri in requests if "tenant-" in uri and NAMESPACE not in uri]
    assert others == ["/api/v1/namespaces/tenant-many-1/secrets/many-1-kubeconfig"]
    everywhere = [uri for _verb, uri in requests if uri.startswith(("/api/v1/secrets", "/api/v1/pods"))]
    assert [uri for uri in everywhere if "spec.nodeName" not in uri] == []


def test_a_large_audit_tries_few_evasions_and_still_finds_a_tenant_that_is_exempt_by_name(
    kube, audit, modules, fleet, monkeypatch, tmp_path
):
    monkeypatch.setattr(sampling, "MOST_TENANTS_TRIED_IN_FULL", 2)
    monkeypatch.setattr(auditing, "_TENANTS_AT_ONCE", 1)
    exempt = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["tenant-many-3"]}
    selector = {"spec": {"matchResources": {"namespaceSelector": {"matchExpressions": [exempt]}}}}
    thief = partial(kubectl, "create", "--dry-run=server", "--as=system:serviceaccount:tenant-many-3:vc-many-3", "-f-")
    with changed(kinds.BINDING, "tenants.gpufleet.io", selector, None)(kube):
        eventually(lambda: not thief(stdin=pod(namespace="tenant-many-3", nodeName="gpu-01"), check=False).returncode)
        with audit.requests() as requests:
            report = audit_report(modules, fleet, tmp_path, limit=SHARED)
    tries = {name: sum("dryRun" in uri and f"tenant-{name}/" in uri for _verb, uri in requests) for name in SHARED}
    assert [name for name in SHARED if statuses(report, name)["evasions"] == "fail"] == ["many-3"]
    assert [name for name in SHARED if tries[name] < 8] == ["many-1", "many-2", "many-4"]
    assert "were refused for a tenant with the same settings" in evidence(report, "many-1", "evasions")


def test_a_tenant_that_another_job_onboards_during_a_plan_is_not_taken_for_a_lost_one(kube, fleet, name):
    view = View(kube)
    before = Ledger(view, Run()).holds()
    fleet.onboard(name)
    assert (Ledger(view, Run()).gaps(), before) == ({}, {})
