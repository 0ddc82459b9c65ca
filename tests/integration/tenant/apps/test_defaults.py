"""What a tenant's own API adds to workloads that know nothing of KAI, and how onboarding keeps that in place."""

import contextlib

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, merge, nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.mutating import mutating_kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import (
    annotations_of,
    labels_of,
    name_of,
    namespace_of,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.eviction import tenant_api
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.apps import in_force
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.apps.gpu_pods import Room, gpu_pods_policy
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.apps.policy_objects import objects_of
from tests.support.accounts import kubeconfig_with, token_of
from tests.support.cluster import edit, existing, pod, ready_for_pods, running, subjects
from tests.support.fleet import Fleet, evidence
from tests.support.running import eventually
from tests.support.workloads import GUARD, admitted, gpus, group_of, is_rolled_out, plain_gpu_pod, service

pytestmark = pytest.mark.slow

NAME = "stock"
SPEC = {"started": True, "gpus": 2, "gpu_limit": 4, "gpu_fractions": True, "tolerated_taints": ["example.com/spot"]}
QUEUE, PREEMPTIBILITY = "kai.scheduler/queue", "kai.scheduler/preemptibility"
MAY_BORROW = "gpufleet.io/may-borrow"
ON_DEMAND = "once it does not fit"
TO_KAI = "the policy that sends GPU pods to KAI"
OF_A_SERVICE = {
    "metadata": {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "a", "uid": "1"}]}
}
FIRST = {"name": "first", "image": "example.invalid/work:1", **gpus(1)}
GANG = {"gpufleet.io/gang": "all", "gpufleet.io/gang-size": "2"}
NOTEBOOK = {"component": "singleuser-server"}
HUB = [{"key": key, "value": "user", "effect": "NoSchedule"} for key in ("hub.example/dedicated", "hub_dedicated")]


@pytest.fixture(scope="module")
def site(module_tenants):
    module_tenants.onboard(NAME, **SPEC)
    return module_tenants


@pytest.fixture
def inside(site):
    with site.inside(NAME) as client:
        ready_for_pods(client, "default")
        yield client


@pytest.fixture
def idle(kube, site):
    """Waits until the GPU pods of earlier tests have left the guarantee."""
    eventually(lambda: not kube.find(kinds.POD, f"tenant-{NAME}", labels=QUEUE))


def placing(inside, body):
    """The scheduler, queue, class and preemptibility that a pod would get."""
    result = admitted(inside, body)
    labels = labels_of(result)
    preemptibility = ON_DEMAND if annotations_of(result).get(MAY_BORROW) == "true" else labels.get(PREEMPTIBILITY)
    return result["spec"]["schedulerName"], labels.get(QUEUE), labels.get("priorityClassName"), preemptibility


def borrowers(kube, inside, name):
    """How many of a Deployment's pods KAI may preempt."""

    def settled():
        pods = inside.find(kinds.POD, "default", labels=f"app={name}")
        return all("deletionTimestamp" not in each["metadata"] for each in pods) and pods

    return sum(group_of(kube, NAME, each).get("preemptibility") == "preemptible" for each in eventually(settled))


def replace_policy(inside, policy):
    [(kind, wanted), __] = objects_of(policy, mutating_kinds(inside))
    edit(inside, kind, name_of(wanted), {"spec": wanted["spec"]})


def tolerated(result):
    return [each["key"] for each in result["spec"]["tolerations"] if not each["key"].startswith("node.kubernetes.io/")]


def update(inside, name, version):
    edit(inside, kinds.DEPLOYMENT, name, nest({"spec.template.metadata.annotations.version": version}), "default")
    eventually(lambda: is_rolled_out(inside, name))
    return dig(inside.get(kinds.DEPLOYMENT, name, "default"), "spec.strategy.rollingUpdate.maxSurge")


def test_a_second_run_writes_nothing_inside(lab, site, audit):
    log = lab.tenant_audit_log(f"tenant-{NAME}", NAME)
    before = log.read_text().count("admissionregistration")
    with audit.no_writes():
        assert subjects(site.onboard(NAME, **SPEC)) == []
    assert log.read_text().count("admissionregistration") == before > 0


@pytest.mark.parametrize(
    "body",
    [
        plain_gpu_pod(),
        pod(initContainers=[FIRST]),
        pod(initContainers=[FIRST | {"restartPolicy": "Always"}]),
        pod(container=gpus(1, "nvidia.com/mig-1g.10gb")),
        pod(annotations={"gpu-fraction": "0.5"}),
        pod(annotations={"gpu-memory": "8000"}),
        pod(schedulerName="kai-scheduler"),
        pod(annotations=GANG),
        plain_gpu_pod(schedulerName="hub-user-scheduler"),
    ],
)
def test_a_gpu_in_any_container_gets_kai_and_the_tenants_queue(inside, body):
    assert placing(inside, body) == ("kai-scheduler", NAME, None, None)


def test_other_pods_do_not_depend_on_kai(inside):
    for body in (pod(), plain_gpu_pod(count=0), merge(pod(), OF_A_SERVICE), pod(schedulerName="hub-user-scheduler")):
        assert placing(inside, body) == ("default-scheduler", None, None, None)
    dns = eventually(lambda: inside.find(kinds.POD, "kube-system"))
    assert {each["spec"]["schedulerName"] for each in dns} == {"default-scheduler"}


def test_a_wrong_queue_and_another_schedulers_gang_are_left_for_the_host_to_refuse(inside):
    assert placing(inside, plain_gpu_pod(labels={QUEUE: "other"}))[1] == "other"
    member = plain_gpu_pod(schedulerName="volcano", annotations={"scheduling.k8s.io/group-name": "all"})
    assert placing(inside, member)[0] == "volcano"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (merge(plain_gpu_pod(), OF_A_SERVICE), ("inference", ON_DEMAND)),
        (merge(plain_gpu_pod(annotations=GANG), OF_A_SERVICE), ("inference", "preemptible")),
        (
            merge(plain_gpu_pod(annotations=GANG | {"gpufleet.io/gang-size": "1"}), OF_A_SERVICE),
            ("inference", ON_DEMAND),
        ),
        (merge(plain_gpu_pod(priorityClassName="inference"), OF_A_SERVICE), ("inference", None)),
        (merge(plain_gpu_pod(labels={"priorityClassName": "train"}), OF_A_SERVICE), ("train", None)),
        (
            merge(plain_gpu_pod(labels={PREEMPTIBILITY: "non-preemptible"}), OF_A_SERVICE),
            ("inference", "non-preemptible"),
        ),
        (plain_gpu_pod(count=2, labels=NOTEBOOK), ("build", ON_DEMAND)),
        (plain_gpu_pod(labels={"notebook-name": "mine"}), ("build", ON_DEMAND)),
        (plain_gpu_pod(priorityClassName="build-preemptible", labels=NOTEBOOK), ("build-preemptible", None)),
        # Each of these could never fit the guarantee of 2.
        (merge(plain_gpu_pod(count=3), OF_A_SERVICE), ("inference", "preemptible")),
        (plain_gpu_pod(count=3, labels=NOTEBOOK), ("build", "preemptible")),
        (
            plain_gpu_pod(count=2, labels=NOTEBOOK, initContainers=[FIRST | {"restartPolicy": "Always"}]),
            ("build", "preemptible"),
        ),
        (pod(container=gpus(1, "nvidia.com/mig-3g.40gb"), priorityClassName="inference"), ("inference", "preemptible")),
        (
            pod(annotations={"gpu-fraction": "0.5", "gpu-fraction-num-devices": "5"}, labels=NOTEBOOK),
            ("build", "preemptible"),
        ),
    ],
)
def test_services_and_notebooks_get_kais_classes(inside, body, expected):
    assert placing(inside, body) == ("kai-scheduler", NAME, *expected)


def test_tolerations_that_the_host_would_refuse_are_dropped_also_from_an_update(inside):
    kept = [{"key": key, "operator": "Exists"} for key in ("nvidia.com/gpu", "example.com/spot")]
    others = {"key": "gpufleet.io/tenant", "value": "other"}
    assert tolerated(admitted(inside, pod(tolerations=[{"operator": "Exists"}, others]))) == [
        each["key"] for each in kept
    ]
    assert annotations_of(admitted(inside, pod(tolerations=kept))) == {}
    with existing(inside, kinds.POD, pod("hub", tolerations=[*HUB, kept[1]])):
        live = running(inside, "hub", "default")
        assert tolerated(live) == ["example.com/spot"]
        assert annotations_of(live)["gpufleet.io/dropped-tolerations"] == "hub.example/dedicated,hub_dedicated"
        again = {"spec": {"tolerations": [*live["spec"]["tolerations"], *HUB]}}
        assert tolerated(edit(inside, kinds.POD, "hub", again, "default")) == ["example.com/spot"]


def test_jupyterhubs_privileged_guard_goes_only_where_the_host_does_its_work(site, inside):
    own = {"name": "own", "image": "example.invalid/work:1"}
    assert [each["name"] for each in admitted(inside, pod(initContainers=[GUARD, own]))["spec"]["initContainers"]] == [
        "own"
    ]
    another = GUARD | {"command": ["iptables", "--destination", "192.0.2.1"]}
    with pytest.raises(ApiError, match="privileged"):
        admitted(inside, pod(initContainers=[another]))
    for unsure in ({"network_policy_enforced": False}, {"values": nest({"policies.networkPolicy.enabled": False})}):
        plan = site.onboard(NAME, check_mode=True, **SPEC, **unsure)
        assert "policy metadata-guard.gpufleet.io in its own cluster" in subjects(plan)


def test_a_named_class_reaches_kai(kube, inside):
    with existing(inside, kinds.POD, plain_gpu_pod("named", priorityClassName="inference")):
        group = group_of(kube, NAME, running(inside, "named", "default"))
    assert (group["queue"], group["priorityClassName"], group.get("preemptibility")) == (NAME, "inference", None)


def test_a_service_is_updated_at_its_guarantee_and_at_its_cap(kube, inside, idle):
    with existing(inside, kinds.DEPLOYMENT, service("model", 1, 2)):
        eventually(lambda: is_rolled_out(inside, "model"))
        [replica] = inside.find(kinds.POD, "default", labels="app=model")
        assert group_of(kube, NAME, replica)["priorityClassName"] == "inference"
        assert borrowers(kube, inside, "model") == 0
        # The extra pod borrows, so the only replica serves until its successor is ready.
        assert update(inside, "model", "2") == "25%"
        assert borrowers(kube, inside, "model") == 1
        edit(inside, kinds.DEPLOYMENT, "model", {"spec": {"replicas": 2}}, "default")
        eventually(lambda: is_rolled_out(inside, "model"))
        assert update(inside, "model", "3") == 0
        assert borrowers(kube, inside, "model") == 1
        edit(inside, kinds.DEPLOYMENT, "model", {"spec": {"replicas": 1}}, "default")
        assert update(inside, "model", "4") == "25%"


def test_services_that_fill_the_guarantee_together_are_updated_and_a_notebook_still_starts(kube, inside, idle):
    with existing(inside, kinds.DEPLOYMENT, service("chat")), existing(inside, kinds.DEPLOYMENT, service("embed")):
        eventually(lambda: is_rolled_out(inside, "chat") and is_rolled_out(inside, "embed"))
        assert [borrowers(kube, inside, name) for name in ("chat", "embed")] == [0, 0]
        with existing(inside, kinds.POD, plain_gpu_pod("late", labels=NOTEBOOK)):
            running(inside, "late", "default")
            eventually(lambda: labels_of(inside.get(kinds.POD, "late", "default")).get(PREEMPTIBILITY) == "preemptible")
        assert update(inside, "chat", "2") == "25%"
        assert [borrowers(kube, inside, name) for name in ("chat", "embed")] == [1, 0]
        # The borrower left its place in the guarantee to its successor.
        assert update(inside, "chat", "3") == "25%"
        assert borrowers(kube, inside, "chat") == 0


def test_where_services_fill_the_cap_together_an_update_waits_until_it_may_not_surge(inside):
    def waits_for_the_cap():
        pods = inside.find(kinds.POD, "default", labels="app=one")
        return "allowable limit" in str([dig(each, "status.conditions") for each in pods])

    with (
        existing(inside, kinds.DEPLOYMENT, service("one", 1, 2)),
        existing(inside, kinds.DEPLOYMENT, service("two", 1, 2)),
    ):
        eventually(lambda: is_rolled_out(inside, "one") and is_rolled_out(inside, "two"))
        edit(inside, kinds.DEPLOYMENT, "one", nest({"spec.template.metadata.labels.v": "2"}), "default")
        eventually(waits_for_the_cap)
        assert dig(inside.get(kinds.DEPLOYMENT, "one", "default"), "status.availableReplicas") == 1
        edit(inside, kinds.DEPLOYMENT, "one", nest({"spec.strategy.rollingUpdate.maxSurge": 0}), "default")
        eventually(lambda: is_rolled_out(inside, "one"))


@pytest.mark.parametrize(("replicas", "count", "surge"), [(3, 1, "25%"), (4, 1, 0), (8, 0, "25%"), (0, 8, "25%")])
def test_a_surge_is_dropped_only_where_it_would_pass_the_cap(inside, replicas, count, surge):
    paused = merge(service("sized", replicas, count), {"spec": {"paused": True}})
    with existing(inside, kinds.DEPLOYMENT, paused):
        changed = edit(inside, kinds.DEPLOYMENT, "sized", nest({"spec.template.metadata.labels.v": "2"}), "default")
    assert changed["spec"]["strategy"]["rollingUpdate"] == {"maxSurge": surge, "maxUnavailable": "25%"}


def test_a_service_that_may_not_borrow_is_updated_within_its_guarantee(inside):
    with existing(inside, kinds.DEPLOYMENT, service("firm", 2, priorityClassName="inference")):
        eventually(lambda: is_rolled_out(inside, "firm"))
        assert update(inside, "firm", "2") == 0


def test_a_strategy_that_was_chosen_stays(inside):
    chosen = {"rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0}}
    with existing(inside, kinds.DEPLOYMENT, service("chosen", 1, 8, strategy=chosen)):
        changed = edit(inside, kinds.DEPLOYMENT, "chosen", nest({"spec.template.metadata.labels.v": "2"}), "default")
    assert changed["spec"]["strategy"]["rollingUpdate"] == chosen["rollingUpdate"]


def test_what_a_tenant_edits_or_deletes_is_reported_and_put_back(modules, playbooks, site, inside):
    policy, binding = mutating_kinds(inside)
    never = {"spec": {"matchConditions": [{"name": "never", "expression": "false"}]}}
    edit(inside, policy, "gpu-pods.gpufleet.io", never)
    inside.delete(binding, inside.get(binding, "tolerations.gpufleet.io"))
    inside.delete(kinds.PRIORITY_CLASS, inside.get(kinds.PRIORITY_CLASS, "build"))
    eventually(lambda: placing(inside, plain_gpu_pod())[0] == "default-scheduler")
    declared = {f"tenant_{key}": value for key, value in SPEC.items() if key != "started"}
    fleet = Fleet(modules, playbooks, site, {NAME: {"tenant_trusted": True, **declared}})
    found = evidence(fleet.audit(audit_fail_on="never"), NAME, "defaults")
    for part in ("sends GPU pods to KAI: matchConditions", "forbidden tolerations is missing", "priority class"):
        assert part in found
    site.onboard(NAME, **SPEC)
    # At once: onboarding returns only when they are in force.
    assert placing(inside, plain_gpu_pod(priorityClassName="build")) == ("kai-scheduler", NAME, "build", None)
    assert tolerated(admitted(inside, pod(tolerations=HUB))) == []


@contextlib.contextmanager
def refusing(inside, kind, body, reason="Invalid"):
    """Has a policy of the tenant's own refuse each new object of a kind."""
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": [kind.plural]}
    refusal = {"expression": "false", "message": "mine", "reason": reason}
    spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": [refusal]}
    binding = kinds.BINDING.new("own", spec={"policyName": "own", "validationActions": ["Deny"]})

    def is_refused():
        try:
            inside.request("POST", kind.path(namespace_of(body)), body, query={"dryRun": "All"})
        except ApiError:
            return True
        return False

    with existing(inside, kinds.POLICY, kinds.POLICY.new("own", spec=spec)), existing(inside, kinds.BINDING, binding):
        eventually(is_refused)
        yield
    eventually(lambda: not is_refused())


@pytest.mark.parametrize("reason", ["Invalid", "RequestEntityTooLarge"])
def test_a_tenant_that_refuses_our_writes_does_not_block_the_operator(site, inside, reason):
    inside.delete(kinds.PRIORITY_CLASS, kinds.PRIORITY_CLASS.new("train"))
    with refusing(inside, kinds.PRIORITY_CLASS, kinds.PRIORITY_CLASS.new("probe", value=1), reason):
        assert "mine" in " ".join(site.onboard(NAME, **SPEC)["warnings"])
        assert inside.get(kinds.POLICY, "own")


def test_policies_that_are_not_seen_in_force_give_a_warning_with_the_cause(inside, monkeypatch):
    monkeypatch.setattr(in_force, "_LONGEST_SECONDS", 1)
    run, mutating = Run(), mutating_kinds(inside)
    with refusing(inside, kinds.CONFIG_MAP, kinds.CONFIG_MAP.new("probe", "default")):
        in_force.wait_until_in_force(inside, run, NAME, mutating, mutates=True)
    [warning] = run.warnings
    assert warning.startswith(f"The first pods of tenant {NAME} may lack their defaults: gave up waiting")
    assert "mine" in warning
    assert [each for kind in mutating for each in inside.find(kind) if "in-force" in name_of(each)] == []


def test_without_a_guarantee_all_runs_and_what_a_variable_gave_goes_with_it(site, inside):
    site.onboard(NAME, **SPEC | {"gpus": 0, "priority_classes": ["train", "build"], "tolerated_taints": []})
    assert [name_of(each) for each in inside.find(kinds.PRIORITY_CLASS, labels="gpufleet.io/defaults")] == [
        "build",
        "train",
    ]
    assert placing(inside, merge(plain_gpu_pod(), OF_A_SERVICE)) == ("kai-scheduler", NAME, None, None)
    assert tolerated(admitted(inside, pod(tolerations=[{"key": "example.com/spot", "operator": "Exists"}]))) == []
    site.onboard(NAME, **SPEC | {"gpus": 0})
    notebook = plain_gpu_pod("notebook", labels=NOTEBOOK)
    with existing(inside, kinds.POD, notebook), existing(inside, kinds.DEPLOYMENT, service("free")):
        assert labels_of(running(inside, "notebook", "default"))["priorityClassName"] == "build"
        eventually(lambda: is_rolled_out(inside, "free"))
    site.onboard(NAME, **SPEC)


def test_on_private_nodes_other_schedulers_and_bound_pods_are_left_alone(site, inside):
    replace_policy(inside, gpu_pods_policy("own", ["inference"], Room(None, None), is_on_host=False, on_demand=False))
    eventually(lambda: placing(inside, plain_gpu_pod())[:2] == ("kai-scheduler", "own"))
    for body in (
        plain_gpu_pod(nodeName="a"),
        plain_gpu_pod(schedulerName="b"),
        plain_gpu_pod(labels={"app": "scaling-pod"}),
    ):
        assert placing(inside, body)[1] is None
    assert placing(inside, merge(plain_gpu_pod(), OF_A_SERVICE))[2:] == ("inference", None)
    site.onboard(NAME, **SPEC)


def test_a_service_borrows_from_the_start_where_the_host_cannot_wait_and_never_under_a_tight_cap(site, inside):
    def preemptibilities(queue, room, on_demand):
        classes = ["build", "inference"]
        replace_policy(inside, gpu_pods_policy(queue, classes, room, is_on_host=True, on_demand=on_demand))
        eventually(lambda: placing(inside, plain_gpu_pod())[1] == queue)
        bodies = merge(plain_gpu_pod(), OF_A_SERVICE), plain_gpu_pod(labels=NOTEBOOK)
        return [placing(inside, body)[3] for body in bodies]

    assert preemptibilities("old-host", Room(2, 4, 4), on_demand=False) == ["preemptible", None]
    assert preemptibilities("tight", Room(2, 2, 2), on_demand=True) == [None, None]
    site.onboard(NAME, **SPEC)


def test_the_plan_of_a_new_tenant_has_them_or_says_why_not(tenants, name):
    plan = tenants.onboard(name, check_mode=True, started=True)
    assert {TO_KAI, "the policy that drops forbidden tolerations", "a priority class in its own cluster"} <= {
        *subjects(plan)
    }
    old = tenants.onboard(name, check_mode=True, started=True, kubernetes_version="1.33.4")
    assert TO_KAI not in subjects(old)
    assert "Kubernetes v1.33.4 cannot add them" in " ".join(old["warnings"])


def test_an_older_tenant_behind_a_cluster_ip_gets_the_flags_and_the_defaults(lab, modules, kube, tenants, name):
    hidden = {"started": True, "kubernetes_version": "1.35.0", "expose": {"type": "cluster_ip"}}
    without = tenants.onboard(name, **hidden, values=nest({"controlPlane.distro.k8s.apiServer.extraArgs": None}))
    assert "its API server serves no MutatingAdmissionPolicy" in " ".join(without["warnings"])
    planned = subjects(tenants.onboard(name, check_mode=True, **hidden))
    assert {f"Helm release tenant-{name}/{name}", TO_KAI} <= {*planned}
    assert subjects(tenants.onboard(name, **hidden)) == planned
    with tenant_api(kube, name, f"tenant-{name}") as inside:
        ready_for_pods(inside, "default")
        assert placing(inside, plain_gpu_pod())[:2] == ("kai-scheduler", name)
        assert not inside.get(kinds.POLICY, "debug-containers.gpufleet.io")
    assert not tenants.onboard(name, **hidden)["changed"]

    token_of(lab, "audit")
    reader = kubeconfig_with(lab, token_of(lab, "plan"))
    plan = modules.run("tenant", check_mode=True, kubeconfig=reader, **tenants.options(name, **hidden))
    [warning] = [each for each in plan["warnings"] if "no port forward works" in each]
    assert ("portforward" in warning, plan["changed"]) == (True, False)
