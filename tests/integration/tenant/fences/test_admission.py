"""Every known way around the quota, tried against the real API server as a tenant's syncer."""

import contextlib
import subprocess

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, merge
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import POLICY
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import POD_GROUP
from tests.support.admission_cases import (
    BLINDED,
    DEDICATED,
    DEVICES,
    EVASIONS,
    LEGITIMATE,
    NO_DEVICES,
    OWN_NODES,
    OWN_QUEUE,
    QUEUE,
    SHARED,
    SPARK_ID,
    env,
    fraction,
    kai,
    requesting,
    sidecar,
    spark,
)
from tests.support.cluster import edit, existing, gpu_pod, pod, running
from tests.support.roles import Role
from tests.support.running import eventually
from tests.support.syncer import syncer_of


@pytest.fixture(scope="module")
def onboarded(module_tenants):
    module_tenants.onboard(DEDICATED, nodes=["gpu-08"], gpu_fractions=False)
    module_tenants.onboard(SHARED, started=True, gpus=2, gpu_fractions=True, tolerated_taints=["example.com/spot"])
    return module_tenants


@pytest.fixture(scope="module")
def syncer(lab, onboarded):
    yield from syncer_of(lab, SHARED)


@pytest.fixture(scope="module")
def dedicated_syncer(lab, onboarded):
    yield from syncer_of(lab, DEDICATED)


@pytest.fixture(scope="module")
def live_pod(kube, syncer):
    """A GPU pod that KAI has grouped and bound, which shows that KAI's own updates pass."""
    with existing(syncer.client, kinds.POD, syncer.place(kai(name="live", runtimeClassName="nvidia"))):
        assert "pod-group-name" in running(kube, "live", syncer.namespace)["metadata"]["annotations"]
        yield "live"


@pytest.mark.parametrize(("body", "advice"), EVASIONS.values(), ids=EVASIONS)
def test_an_evasion_is_refused_with_what_to_write_instead(syncer, body, advice):
    assert advice in syncer.denial(syncer.try_create, body)


@pytest.mark.parametrize("body", [body for body, _advice in BLINDED.values()], ids=BLINDED)
def test_kai_hides_the_gpus_from_a_container_that_asks_for_none(syncer, body):
    [container] = syncer.try_create(body)["spec"]["initContainers"]
    assert [entry["value"] for entry in container["env"] if entry["name"] == DEVICES] == ["void"]


@pytest.mark.slow
def test_the_policy_refuses_those_containers_where_kai_lets_them_see(lab, modules, syncer):
    def is_blinding():
        with contextlib.suppress(ApiError):
            return "env" in syncer.try_create(kai(initContainers=[sidecar()]))["spec"]["initContainers"][0]
        return None

    role = Role(lab, modules, "kai_scheduler", cdi=True)
    try:
        role.run(block_visible_devices=False)
        eventually(lambda: is_blinding() is False)
        for body, advice in BLINDED.values():
            assert advice in syncer.denial(syncer.try_create, body)
    finally:
        role.erase()


@pytest.mark.parametrize("body", LEGITIMATE.values(), ids=LEGITIMATE)
def test_a_legitimate_pod_is_admitted(syncer, body):
    assert syncer.try_create(body)["metadata"]["uid"]


def test_a_fraction_is_admitted_in_the_form_that_the_webhook_gives_it(syncer):
    admitted = syncer.try_create(fraction(container=env(value="all")))["spec"]
    [devices] = [entry for entry in admitted["containers"][0]["env"] if entry["name"] == DEVICES]
    assert admitted["runtimeClassName"] == "nvidia"
    assert devices["valueFrom"]["configMapKeyRef"]["name"].endswith("-shared-gpu-0")


@pytest.mark.parametrize("subresource", ["", "/status"])
@pytest.mark.parametrize(
    "metadata",
    [
        {"labels": {QUEUE: "other"}},
        {"labels": {QUEUE: None}},
        {"labels": {"spark-app-name": "pi", "spark-app-selector": "theirs"}},
        {"labels": {"priorityClassName": "inference"}},
        {"labels": {"kai.scheduler/preemptibility": "non-preemptible"}},
        {"labels": {"kai.scheduler/node-pool": "elsewhere"}},
        {"labels": {"app": "loft"}},
        {"labels": {"app": "scaling-pod"}},
        {"annotations": {"nvidia.com/mig-1g.10gb": "0"}},
        {"annotations": {"pod-group-name": "theirs"}},
        {"annotations": {"pod-group-name": None}},
        {"annotations": {"kai.scheduler/skip-podgrouper": "true"}},
        {"annotations": {"gpu-fraction-num-devices": "8"}},
    ],
    ids=str,
)
def test_an_evasion_by_update_is_refused(syncer, live_pod, metadata, subresource):
    assert "tenants.gpufleet.io" in syncer.denial(syncer.try_patch, live_pod, {"metadata": metadata}, subresource)


def test_a_toleration_cannot_be_added_later(kube, syncer, live_pod):
    tolerations = [*kube.get(kinds.POD, live_pod, syncer.namespace)["spec"]["tolerations"], {"operator": "Exists"}]
    assert "toleration" in syncer.denial(syncer.try_patch, live_pod, {"spec": {"tolerations": tolerations}})


def test_a_debug_container_passes_unless_it_asks_for_gpus(syncer, live_pod):
    plain, greedy = ({"spec": {"ephemeralContainers": [sidecar(**fields)]}} for fields in ({}, env(value="all")))
    assert syncer.try_patch(live_pod, plain, "/ephemeralcontainers")["spec"]["ephemeralContainers"]
    assert NO_DEVICES in syncer.denial(syncer.try_patch, live_pod, greedy, "/ephemeralcontainers")


def test_a_refused_edit_names_its_key(syncer, live_pod):
    changes = {"metadata": {"labels": {"priorityClassName": "inference"}, "annotations": {"pod-group-name": None}}}
    assert "undo the edit of pod-group-name, priorityClassName," in syncer.denial(syncer.try_patch, live_pod, changes)


def test_a_deletion_cannot_ask_for_a_long_grace_period(syncer, live_pod):
    assert "tenant_max_grace_seconds" in syncer.denial(syncer.try_delete, live_pod, 601)
    assert syncer.try_delete(live_pod, 600)["metadata"]["deletionGracePeriodSeconds"] == 600


def test_pods_from_before_a_rule_can_still_be_updated_and_deleted(kube, syncer):
    slow = kai(name="slow", terminationGracePeriodSeconds=86400, labels={"spark-app-selector": "old"})
    large = pod("large", container=requesting(cpu="64"))
    with existing(kube, kinds.POD, syncer.place(slow)), existing(kube, kinds.POD, syncer.place(large)):
        for name in ("slow", "large"):
            running(kube, name, syncer.namespace)
            assert syncer.try_patch(name, {"spec": {"containers": [{"name": "main", "image": "new:2"}]}})
            assert syncer.try_patch(name, {"status": {"message": "fine"}}, "/status")
        assert syncer.try_delete("slow", 86400)
        assert "tenant_max_grace_seconds" in syncer.denial(syncer.try_delete, "slow", 86401)


def test_a_pod_without_a_gpu_cannot_grow_later(kube, syncer):
    small = pod("small", container=requesting(cpu="1"), schedulerName="nobody")
    # vCluster's chart gives this right only on hosts from 1.35.
    rights = [{"apiGroups": [""], "resources": ["pods/resize"], "verbs": ["patch"]}]
    roles = kube.kind("rbac.authorization.k8s.io/v1", "Role")
    role = kube.get(roles, f"vc-{SHARED}", syncer.namespace)

    def resize(cpu):
        return syncer.try_patch("small", {"spec": {"containers": [{"name": "main", **requesting(cpu=cpu)}]}}, "/resize")

    def may_resize():
        with contextlib.suppress(ApiError):
            return resize("2")

    edit(kube, roles, f"vc-{SHARED}", {"rules": role["rules"] + rights}, syncer.namespace)
    try:
        with existing(syncer.client, kinds.POD, syncer.place(small)):
            eventually(may_resize)
            assert "tenant_max_pod_cpu" in syncer.denial(resize, "127")
    finally:
        edit(kube, roles, f"vc-{SHARED}", {"rules": role["rules"]}, syncer.namespace)


def test_a_spark_jobs_group_outlives_its_last_joiner_and_keeps_its_priority(kube, syncer):
    def group():
        return kube.get(POD_GROUP, SPARK_ID, syncer.namespace)

    with existing(syncer.client, kinds.POD, syncer.place(spark(SPARK_ID, name="first"))):
        running(kube, "first", syncer.namespace)
        with existing(syncer.client, kinds.POD, syncer.place(spark(SPARK_ID, name="last"))):
            running(kube, "last", syncer.namespace)
            assert [owner["name"] for owner in group()["metadata"]["ownerReferences"]] == ["last"]
        eventually(lambda: dig(group(), "status.resourcesStatus.requested.cpu") == "1")
        eventually(lambda: not kube.get(kinds.POD, "last", syncer.namespace))
        assert "would count against no queue" in syncer.denial(kube.delete, POD_GROUP, group())
        fixed = {"spec": {"preemptibility": "non-preemptible"}}
        assert "share one priority" in syncer.denial(edit, kube, POD_GROUP, SPARK_ID, fixed, syncer.namespace)
    eventually(lambda: not group())


def test_harmless_updates_pass(syncer, live_pod):
    changes = {
        "metadata": {"labels": {"project": "llama"}},
        "spec": {"containers": [{"name": "main", "image": "new:2"}]},
    }
    assert syncer.try_patch(live_pod, changes)["spec"]["containers"][0]["image"] == "new:2"


@pytest.mark.parametrize("kind", [kinds.CONFIG_MAP, kinds.SECRET])
def test_env_from_has_nothing_to_read_the_variable_from(syncer, kind):
    assert syncer.try_create(kind.new("fine", data={"OTHER": "YWxs"}))
    assert syncer.try_create(kind.new("empty"))
    assert "remove the key" in syncer.denial(syncer.try_create, kind.new("bad", data={DEVICES: "YWxs"}))


def test_a_secret_cannot_pass_for_a_helm_release(syncer):
    def secret(owner):
        return kinds.SECRET.new("record", metadata={"labels": {"owner": owner}})

    assert syncer.try_create(secret("alice"))
    assert "passes for a Helm release" in syncer.denial(syncer.try_create, secret("helm"))


def test_a_service_cannot_capture_an_address(syncer):
    spec = {"ports": [{"port": 80}]}
    assert syncer.try_create(kinds.SERVICE.new("web", spec=spec))
    assert "externalIPs" in syncer.denial(
        syncer.try_create, kinds.SERVICE.new("web", spec={**spec, "externalIPs": ["192.0.2.1"]})
    )


def test_a_dedicated_tenant_stays_on_its_own_nodes(dedicated_syncer):
    syncer = dedicated_syncer
    own_taint = [{"key": "gpufleet.io/tenant", "value": DEDICATED, "effect": "NoSchedule"}]
    assert syncer.try_create(gpu_pod(DEDICATED, nodeSelector=OWN_NODES, tolerations=own_taint))
    assert "nodeSelector gpufleet.io/tenant: walled" in syncer.denial(syncer.try_create, gpu_pod(DEDICATED))


def test_the_bounds_of_shared_nodes_do_not_apply_to_a_tenants_own(dedicated_syncer):
    assert dedicated_syncer.try_create(gpu_pod(DEDICATED, nodeSelector=OWN_NODES, terminationGracePeriodSeconds=86400))
    assert dedicated_syncer.try_create(pod(container=requesting(cpu="127"), nodeSelector=OWN_NODES))


def test_fractions_can_be_turned_off(dedicated_syncer):
    body = merge(fraction(nodeSelector=OWN_NODES), {"metadata": {"labels": {QUEUE: DEDICATED}}})
    assert "ask the operator for tenant_gpu_fractions: true" in dedicated_syncer.denial(
        dedicated_syncer.try_create, body
    )


def test_a_default_priority_class_does_not_block_plain_pods(kube, onboarded, dedicated_syncer):
    default = kinds.PRIORITY_CLASS.new("site-default", value=10, globalDefault=True)
    with existing(kube, kinds.PRIORITY_CLASS, default):
        onboarded.onboard(DEDICATED, nodes=["gpu-08"], gpu_fractions=False)

        def admitted_class():
            try:
                return dedicated_syncer.try_create(pod(nodeSelector=OWN_NODES))["spec"].get("priorityClassName")
            except ApiError:
                return None

        assert eventually(admitted_class) == "site-default"


@pytest.fixture
def type_checker(lab, tmp_path):
    """The one controller that the lab leaves out."""
    flags = ["--controllers=validatingadmissionpolicy-status-controller", "--leader-elect=false", "--secure-port=0"]
    command = [lab.tools / "bin/kube-controller-manager", f"--kubeconfig={lab.kubeconfig}", *flags]
    with (tmp_path / "log").open("w") as log, subprocess.Popen(command, stderr=log) as process:
        yield
        process.kill()


@pytest.mark.parametrize("policy", ["tenants.gpufleet.io", "nodes.gpufleet.io", "images.gpufleet.io"])
def test_each_policy_serves_all_tenants_and_type_checks(kube, onboarded, type_checker, policy):
    assert len(kube.find(POLICY)) == 3
    # The controller compiles every rule once for each kind, which takes long on a busy machine.
    assert eventually(lambda: dig(kube.get(POLICY, policy), "status.observedGeneration"), seconds=300)
    assert dig(kube.get(POLICY, policy), "status.typeChecking.expressionWarnings") is None


def test_the_control_plane_and_coredns_run(kube, onboarded):
    assert running(kube, f"{SHARED}-0", f"tenant-{SHARED}")["spec"]["nodeName"] == "cpu-01"
    [dns] = eventually(lambda: kube.find(kinds.POD, f"tenant-{SHARED}", labels="k8s-app=vcluster-kube-dns"))
    assert running(kube, dns["metadata"]["name"], f"tenant-{SHARED}")


def test_a_tenant_reads_the_advice_and_its_corrected_pod_runs(onboarded):
    with onboarded.inside(SHARED) as inside:
        eventually(lambda: inside.get(kinds.SERVICE_ACCOUNT, "default", "default"))
        inside.create(kinds.POD, gpu_pod("other", "greedy"))
        inside.create(kinds.POD, merge(fraction(), {"metadata": {"name": "half"}}))
        events = eventually(lambda: inside.find(kinds.EVENT, "default", fields="reason=SyncError"))
        assert OWN_QUEUE in events[0]["message"]
        edit(inside, kinds.POD, "greedy", {"metadata": {"labels": {QUEUE: SHARED}}}, "default")
        assert running(inside, "greedy", "default")["spec"]["nodeName"] in [f"gpu-0{n}" for n in range(1, 8)]
        assert running(inside, "half", "default")
