"""Drains get through what a tenant's disruption budgets allow, and spare what they forbid."""

import contextlib

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Deadline, Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.budgets import check_budgets
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import IS_TENANTS_API, connect
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.drain import drain, request_eviction, running_pods
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import labels_of, name_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster import eviction
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.eviction import evict_inside
from tests.support.budgets import Guarded, down
from tests.support.cluster import edit, kubectl, pod, protect, running, scratch_namespace
from tests.support.nodewright import on, tuning
from tests.support.running import eventually

pytestmark = pytest.mark.slow

NAME = "guarded"
HOME = f"tenant-{NAME}"


@pytest.fixture(scope="module")
def onboarded(module_tenants):
    module_tenants.onboard(NAME, started=True)
    return module_tenants


@pytest.fixture
def tenant(kube, onboarded):
    with onboarded.inside(NAME) as inside, contextlib.closing(Guarded(kube, inside, NAME)) as tenant:
        yield tenant


def empty(kube, node, seconds=120):
    def is_workload(each):
        return "app" in labels_of(each) and each["metadata"]["namespace"] == HOME

    kubectl("cordon", node)
    try:
        drain(kube, Run(), [node], is_workload, Deadline(seconds), evict_inside)
    finally:
        kubectl("uncordon", node)


def findings(kube):
    class Tenant:
        name, namespace = NAME, HOME

    return [(result.status, result.evidence) for result in check_budgets(kube, Tenant)]


def test_a_handover_gets_through_budgets_that_block_a_plain_drain_and_the_audit_names_them(kube, tenant, tenants, name):
    tenant.deploy("default", "one", "gpu-08", replicas=2, maxUnavailable=1)
    tenant.deploy("default", "half", "gpu-08", replicas=2, minAvailable="50%")
    for namespace in ("staging", "prod"):
        tenant.deploy(namespace, "api", "gpu-08", minAvailable=0)
    for app, refusal in (("one", "disruption budget"), ("half", "disruption budget"), ("api", "more than one")):
        with pytest.raises(ApiError, match=refusal):
            request_eviction(kube, tenant.on_host(app)[0])
    assert findings(kube) == [
        (
            "fail",
            "On the host, budget default/half blocks kubectl drain, since it is not a whole number in minAvailable; "
            "default/one blocks kubectl drain, since it is not a whole number in minAvailable; "
            "prod/api blocks kubectl drain, since it shares pods with another budget; "
            "staging/api blocks kubectl drain, since it shares pods with another budget.",
        )
    ]

    with tenant.fewest_ready("default", "one") as fewest:
        assert tenants.onboard(name, nodes=["gpu-08"])["tenant"]["nodes"] == ["gpu-08"]
    assert fewest == [1]
    assert [each for each in running_pods(kube, "gpu-08") if each["metadata"]["namespace"] == HOME] == []


def test_what_a_budget_forbids_is_spared_and_its_namesake_in_another_namespace_is_not(kube, tenant):
    tenant.deploy("prod", "db", "gpu-07", minAvailable=1)
    assert findings(kube) == [
        ("fail", "On the host, budget prod/db blocks kubectl drain, since it allows no disruption now.")
    ]
    tenant.deploy("staging", "db", "gpu-07")
    eventually(lambda: "prod/db lets kubectl drain take too many pods" in findings(kube)[0][1])
    [spared] = tenant.on_host("db", "prod")
    with pytest.raises(Failure, match=r"is held \(in its tenant: .*budget db needs 1 healthy pods") as failure:
        empty(kube, "gpu-07", seconds=1)
    assert "kubectl delete pod --namespace" in str(failure.value)
    eventually(
        lambda: [each["metadata"]["uid"] for each in tenant.on_host("db", node="gpu-07")] == [spared["metadata"]["uid"]]
    )


@pytest.mark.parametrize("installed", [pytest.param("skyhook", marks=pytest.mark.soak), "nodewright"], indirect=True)
def test_a_rollout_gets_through_what_budgets_allow_and_spares_the_rest(kube, site, tenant, name):
    tenant.deploy("default", "one", "gpu-03", replicas=2, maxUnavailable=1)
    tenant.deploy("prod", "db", "gpu-03", minAvailable=1)
    tenant.deploy("staging", "db", "gpu-03")
    [spared] = tenant.on_host("db", "prod")
    options = {**on("gpu-03"), "packages": tuning(interrupt={"type": "noop"})}
    plan = site.run(name, check_mode=True, **options)["plan"]
    assert [each["pod"] for each in plan["blockers"]] == [f"{HOME}/{name_of(spared)}"]

    def only_the_spared_pod_is_left():
        message = site.fail(name, timeout=3, **options)["msg"]
        return len([*tenant.on_host("one", node="gpu-03"), *tenant.on_host("db", node="gpu-03")]) <= 1 and message

    with tenant.fewest_ready("default", "one") as fewest:
        assert f"of tenant {NAME} (in its tenant: " in eventually(only_the_spared_pod_is_left, 120)
    assert fewest == [1]
    assert [each["metadata"]["uid"] for each in tenant.on_host("db", "prod")] == [spared["metadata"]["uid"]]
    assert "only a run that waits asks the tenant's own API" in site.info(name)["summary"]

    kube.delete(kinds.POD, spared)
    assert site.run(name, **options)["status"] == "complete"
    assert kube.find(kinds.DISRUPTION_BUDGET, labels="gpufleet.io/guard-for") == []


def test_a_plain_budget_is_left_to_the_host(kube, tenant):
    tenant.deploy("default", "web", "gpu-07", replicas=2, minAvailable=1)
    assert evict_inside(kube, tenant.on_host("web")) == {}
    assert findings(kube) == [("pass", "A plain drain keeps to default/web, and gets through.")]


def test_a_run_that_has_lost_its_lock_evicts_nothing(kube, tenant, monkeypatch):
    def lost():
        raise Failure("the lock is lost")

    tenant.deploy("default", "one", "gpu-07", maxUnavailable=1)
    monkeypatch.setattr(kube, "before_write", lost)
    with pytest.raises(Failure, match="the lock is lost"):
        evict_inside(kube, tenant.on_host("one"))


def test_an_api_that_is_not_exposed_is_reached_through_the_host(kube, tenant):
    tenant.deploy("default", "one", "gpu-07", maxUnavailable=1)
    with tenant.unexposed():
        empty(kube, "gpu-07")
    assert tenant.on_host("one", node="gpu-07") == []


def test_an_address_that_is_published_in_a_tenants_own_cluster_is_not_called(lab, kube, tenant, monkeypatch):
    called = []
    monkeypatch.setattr(eviction, "_answers", lambda direct: called.append(direct) or True)
    tenant.deploy("default", "one", "gpu-07", maxUnavailable=1)
    with connect({"kubeconfig": str(lab.kubeconfig), IS_TENANTS_API: True}, Run()) as tenants_own:
        assert list(evict_inside(tenants_own, tenant.on_host("one"), dry_run=True).values()) == [""]
    assert not called
    evict_inside(kube, tenant.on_host("one"), dry_run=True)
    assert called


def test_a_tenant_cannot_aim_an_eviction_or_shield_its_control_plane(kube, tenant):
    tenant.deploy("default", "one", "gpu-07", maxUnavailable=1)
    tenant.deploy("default", "other", "gpu-06")
    [copy], [other] = tenant.on_host("one"), tenant.on_host("other")
    copy["metadata"]["annotations"]["vcluster.loft.sh/object-name"] = "../../../nodes/gpu-06"
    assert list(evict_inside(kube, [copy]).values()) == ["its annotations do not name its original in the tenant"]
    copy["metadata"]["annotations"]["vcluster.loft.sh/object-name"] = other["metadata"]["annotations"][
        "vcluster.loft.sh/object-name"
    ]
    evict_inside(kube, [copy])
    eventually(lambda: not kube.get(kinds.POD, name_of(copy), HOME))
    assert tenant.on_host("other") == [other]

    tenant.budget("default", "shield", {"matchLabels": {"app": "vcluster"}}, minAvailable=9)
    [server] = kube.find(kinds.POD, HOME, labels=f"app=vcluster,release={NAME}")
    with pytest.raises(ApiError, match="disruption budget"):
        request_eviction(kube, server, dry_run=True)
    assert evict_inside(kube, [server], dry_run=True) == {f"{HOME}/{name_of(server)}": ""}


def test_a_slow_tenant_is_not_asked_about_each_of_its_pods(kube, tenant, monkeypatch):
    tenant.deploy("default", "one", "gpu-07", replicas=2, maxUnavailable=1)
    monkeypatch.setattr(eviction, "TURN_SECONDS", 0)
    holds = sorted(evict_inside(kube, tenant.on_host("one"), dry_run=True).values())
    assert holds == ["", f"only the API of {NAME} can judge its budget, and that failed: it answers too slowly"]


def test_the_pods_of_a_tenant_whose_api_is_down_are_spared_and_the_cause_is_named(kube, tenant):
    tenant.deploy("default", "one", "gpu-07", maxUnavailable=1)
    before = tenant.on_host("one")
    edit(kube, kinds.STATEFUL_SET, NAME, {"metadata": {"annotations": {"loft.sh/paused": "true"}}}, HOME)
    try:
        with pytest.raises(Failure, match=f"only the API of {NAME} can judge its budget, .* control plane is paused"):
            empty(kube, "gpu-07", seconds=0)
    finally:
        edit(kube, kinds.STATEFUL_SET, NAME, {"metadata": {"annotations": {"loft.sh/paused": None}}}, HOME)
    assert tenant.on_host("one") == before


def test_a_dead_node_is_named_at_once_and_emptied_once_it_is_declared_out_of_service(kube, audit, tenants, name):
    with scratch_namespace(kube, name):
        hardy = [{"key": "node.kubernetes.io/out-of-service", "operator": "Exists"}]
        kube.create(kinds.POD, pod("train", name, nodeName="gpu-05", labels={"job": "long"}, tolerations=hardy))
        running(kube, "train", name)
        protect(kube, name, {"job": "long"})
        with down(kube, "gpu-05"):
            with audit.no_writes():
                refusal = tenants.refusal(name, nodes=["gpu-05"])
            assert "node gpu-05 is down" in refusal
            command = refusal.partition("powered off, run kubectl ")[2].partition(",")[0]
            assert command == "taint node gpu-05 node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"
            kubectl(*command.split())
            tenants.onboard(name, nodes=["gpu-05"])
            assert kube.find(kinds.POD, name) == []
            assert dig(kube.get(kinds.NODE, "gpu-05"), "metadata.labels")["gpufleet.io/tenant"] == name


def test_a_dead_node_does_not_make_a_pause_wait_out_its_time(kube, onboarded):
    with onboarded.inside(NAME) as inside:
        Guarded(kube, inside, NAME).deploy("default", "last", "gpu-04")
    [server] = kube.find(kinds.POD, HOME, labels=f"app=vcluster,release={NAME}")
    with down(kube, server["spec"]["nodeName"]):
        message = onboarded.attempt(NAME, started=True, state="paused")["msg"]
        assert f"node {server['spec']['nodeName']} is down" in message
    with down(kube, "gpu-04"):
        assert "node gpu-04 is down" in onboarded.attempt(NAME, started=True, state="paused")["msg"]
        kubectl("taint", "node", "gpu-04", "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute")
        onboarded.onboard(NAME, started=True, state="paused")
        assert kube.find(kinds.POD, HOME) == []
