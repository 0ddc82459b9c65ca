"""Nodes change hands through the real Eviction API."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from tests.support.cluster import gpu_pod, kubectl, pod, protect, ready_for_pods, running, scratch_namespace
from tests.support.declared import declared
from tests.support.running import eventually
from tests.support.volumes import database_on, local_claim, on_hosts

pytestmark = pytest.mark.slow


def marks(kube, name):
    node = kube.get(kinds.NODE, name)
    return node["metadata"]["labels"].get("gpufleet.io/tenant"), [
        taint["key"] for taint in dig(node, "spec.taints", [])
    ]


def test_others_are_drained_within_their_budgets_before_the_label_goes_on(kube, tenants, name):
    with scratch_namespace(kube, name):
        kube.create(kinds.POD, pod("plain", name, nodeName="gpu-08"))
        kube.create(kinds.POD, pod("agent", name, nodeName="gpu-08", tolerations=[{"operator": "Exists"}]))
        kube.create(kinds.POD, pod("guarded", name, nodeName="gpu-08", labels={"job": "long"}))
        running(kube, "guarded", name)
        budget = protect(kube, name, {"job": "long"})
        kubectl("taint", "node", "gpu-08", "site=own:PreferNoSchedule")
        try:
            assert f"- {name}/guarded\n- {name}/plain" in "".join(
                c["before"] for c in tenants.onboard(name, check_mode=True, nodes=["gpu-08"])["diff"]
            )
            blocked = tenants.attempt(name, nodes=["gpu-08"], timeout=5)["msg"]
            assert f"{name}/guarded is held" in blocked
            assert "The disruption budget keep needs 1 healthy pods" in blocked
            assert marks(kube, "gpu-08") == (None, ["site", "gpufleet.io/tenant"])
            assert kube.get(kinds.STATEFUL_SET, name, f"tenant-{name}") is None

            kube.delete(kinds.DISRUPTION_BUDGET, budget)
            assert tenants.onboard(name, nodes=["gpu-08"])["tenant"]["gpus"] == 8
            assert marks(kube, "gpu-08") == (name, ["site", "gpufleet.io/tenant"])
            assert [each["metadata"]["name"] for each in kube.find(kinds.POD, name)] == ["agent"]
            tenants.offboard(name)
            assert marks(kube, "gpu-08") == (None, ["site"])
        finally:
            kubectl("taint", "node", "gpu-08", "site-")


def test_a_node_is_drained_before_its_label_comes_off_but_budgets_cannot_block_removal(kube, tenants, name):
    tenants.onboard(name, started=True, nodes=["gpu-07"])
    with tenants.inside(name) as inside:
        ready_for_pods(inside, "default")
        inside.create(kinds.POD, gpu_pod(name, labels={"job": "long"}, terminationGracePeriodSeconds=10**6))
        assert running(inside, "train", "default")["spec"]["nodeName"] == "gpu-07"
        protect(inside, "default", {"job": "long"})
        eventually(
            lambda: (
                [dig(each, "status.currentHealthy") for each in kube.find(kinds.DISRUPTION_BUDGET, f"tenant-{name}")]
                == [1]
            )
        )

        blocked = tenants.attempt(name, started=True, nodes=["gpu-08"], timeout=5)["msg"]
        assert "node gpu-07 to drain after 5 s" in blocked
        assert f"train-x-default-x-{name} is held" in blocked
        assert marks(kube, "gpu-07") == (name, ["gpufleet.io/tenant", "gpufleet.io/releasing"])
        assert inside.get(kinds.POD, "train", "default")["status"]["phase"] == "Running"
    assert f"which tenant {name} owns" in tenants.refusal("next", nodes=["gpu-07"])

    tenants.offboard(name)
    assert [marks(kube, node) for node in ("gpu-07", "gpu-08")] == [(None, [])] * 2
    assert tenants.onboard("next", check_mode=True, nodes=["gpu-07"])["changed"]


def test_a_node_with_a_control_planes_volume_cannot_be_claimed(kube, tenants, name):
    with local_claim(kube, name, on_hosts("gpu-08"), labels={"app": "vcluster"}):
        assert f"holds the control-plane volume {name}/data" in tenants.refusal(name, nodes=["gpu-08"])


@pytest.mark.parametrize(
    "term",
    [
        on_hosts("gpu-08"),
        on_hosts("gpu-07", "gpu-08"),
        {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["gpu-08"]}]},
    ],
    ids=["one node", "only claimed nodes", "by field"],
)
def test_a_claim_that_would_part_a_host_pod_from_its_volume_is_refused(kube, tenants, name, term):
    with database_on("gpu-08", kube, name, term):
        refusal = tenants.refusal(name, nodes=["gpu-07", "gpu-08"])
        assert f"tenant_nodes has gpu-08, which runs {name}/database (claim data)" in refusal
        assert marks(kube, "gpu-08") == (None, [])


def test_another_tenants_node_is_no_place_for_a_host_pod_and_its_volume(kube, tenants, name):
    tenants.onboard(name, nodes=["gpu-07"])
    with database_on("gpu-08", kube, name, on_hosts("gpu-07", "gpu-08")):
        assert f"which runs {name}/database (claim data)" in tenants.refusal("next", nodes=["gpu-08"])


@pytest.mark.parametrize(
    ("term", "options"),
    [(on_hosts("gpu-01", "gpu-08"), {}), (on_hosts("gpu-08"), {"tolerations": [{"operator": "Exists"}]})],
    ids=["it can move", "it may stay"],
)
def test_a_host_pod_that_keeps_its_volume_does_not_hold_up_a_claim(kube, tenants, name, term, options):
    with database_on("gpu-08", kube, name, term, **options):
        preview = tenants.onboard(name, check_mode=True, nodes=["gpu-08"])
        assert preview["changed"]
        assert "volume" not in " ".join(preview["warnings"])


def with_volume_on(node, tenants, name, **variables):
    """A tenant whose claim default/ckpt is bound to a local volume there, and that no pod uses any more."""
    tenants.onboard(name, started=True, **variables)
    storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "ckpt"}}]
    with tenants.inside(name) as inside:
        ready_for_pods(inside, "default")
        inside.create(kinds.VOLUME_CLAIM, kinds.VOLUME_CLAIM.new("ckpt", "default", spec=storage))
        inside.create(kinds.POD, pod("notebook", nodeSelector={"kubernetes.io/hostname": node}, volumes=volumes))
        inside.delete(kinds.POD, running(inside, "notebook", "default"))


def test_another_tenant_is_cut_off_from_its_volume_only_if_that_is_named(audit, tenants, name):
    with_volume_on("gpu-08", tenants, "sharer")
    with audit.no_writes():
        refusal = tenants.refusal(name, nodes=["gpu-08"], abandon_volumes=["default/other"])
    assert "would cut off tenant sharer from claim default/ckpt on gpu-08" in refusal
    assert refusal.endswith("-e tenant_abandon_volumes=default/ckpt,default/other.")
    tenants.onboard(name, nodes=["gpu-08"], abandon_volumes="default/ckpt")
    assert not tenants.onboard(name, nodes=["gpu-08"])["changed"]


def test_a_tenant_gives_up_a_node_with_its_own_volume_only_if_that_is_named(modules, tenants, name):
    with_volume_on("gpu-08", tenants, name, nodes=["gpu-07", "gpu-08"])
    cause = f"would cut off tenant {name} from claim default/ckpt on gpu-08"
    assert cause in tenants.refusal(name, started=True, nodes=["gpu-07"])
    inventory = declared(tenants, {name: {"nodes": ["gpu-07"]}}, {"move_node_name": "gpu-08", "move_node_to": "pool"})
    assert cause in modules.refusal("node_move", inventory=inventory)
    result = tenants.onboard(name, started=True, nodes=["gpu-07"], abandon_volumes=["default/ckpt"])
    assert result["tenant"]["nodes"] == ["gpu-07"]


def test_a_host_volume_that_no_pod_uses_counts_unless_another_node_can_mount_it(kube, tenants, name):
    with local_claim(kube, name, on_hosts("gpu-07", "gpu-08")):
        eventually(lambda: dig(kube.get(kinds.VOLUME_CLAIM, "data", name), "status.phase") == "Bound")
        assert f"-e tenant_abandon_volumes={name}/data" in tenants.refusal(name, nodes=["gpu-07", "gpu-08"])
        assert tenants.onboard(name, check_mode=True, nodes=["gpu-08"])["changed"]


def test_a_stray_label_is_neither_taken_nor_kept(kube, tenants, name):
    kubectl("label", "node", "gpu-07", f"gpufleet.io/tenant={name}")
    try:
        assert f"which is labelled for {name}" in tenants.refusal("other", nodes=["gpu-07"])
        tenants.onboard(name, nodes=["gpu-08"])
        assert marks(kube, "gpu-07") == (None, [])
    finally:
        kubectl("label", "node", "gpu-07", "gpufleet.io/tenant-")
