"""Where the operator hangs, or loses work, a task puts that right or refuses, and names the real cause."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import condition, is_terminating
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.nodewright import waiting
from tests.support.budgets import down
from tests.support.cluster import edit, existing, kubectl, pod, protect, ready_for_pods
from tests.support.gpu_operator import marked
from tests.support.nodewright import GPU_NODES, NAMESPACE, REBOOT, on, tuning
from tests.support.running import eventually

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("installed", ["skyhook", "nodewright"], indirect=True)]

ONE, TWO = on("gpu-01"), on("gpu-01", "gpu-02")
NOOP = {"type": "noop"}
RESERVATIONS = "kai-resource-reservation"


def evictions_of(kube, namespace, since):
    """How many of the namespace's pods were deleted on gpu-01 since then."""
    events = kube.watch(kinds.POD, namespace, labels="", fields="spec.nodeName=gpu-01", since=since, seconds=1)
    return sum(event["type"] == "DELETED" for event in events)


def test_a_failed_node_holds_later_batches_until_a_waiting_task_passes_over_it(site, name, audit):
    options = {**on(*GPU_NODES[:3]), "packages": tuning(), "rollout": {"failure_threshold": 2}}
    with audit.no_writes():
        assert "gets past a failed node only while this task waits" in site.fail(name, **options, wait=False)["msg"]
    site.steer("gpu-01", fail="broken")
    site.run(name, **options, paused=True)
    edit(site.kube, site.kind, name, {"metadata": {"annotations": {f"{site.group}/pause": None}}})
    eventually(lambda: "'failedNodes': 1" in str(site.resource(name).get("status")))
    assert list(site.resource(name)["status"]["nodePriority"]) == ["gpu-01"]
    assert site.entries(name, "gpu-02") == {}
    assert "failed at 2/3 nodes, gpu-01 failed in tuning" in site.fail(name, **options)["msg"]


def test_a_blocked_drain_names_its_blocker_and_evicts_the_neighbours_no_more(site, kube, name, tenant_namespace):
    site.start_pod(name, "guarded", "gpu-01", labels={"app": "guarded"})
    budget = protect(kube, name, {"app": "guarded"})
    template = {
        "metadata": {"labels": {"app": "near"}},
        "spec": pod(nodeSelector={"kubernetes.io/hostname": "gpu-01"})["spec"],
    }
    spec = {"selector": {"matchLabels": {"app": "near"}}, "template": template}
    options = {**TWO, "packages": tuning(interrupt=NOOP)}
    with existing(kube, kinds.DEPLOYMENT, kinds.DEPLOYMENT.new("neighbour", name, spec=spec)):
        eventually(lambda: dig(kube.get(kinds.DEPLOYMENT, "neighbour", name), "status.readyReplicas"))
        eventually(lambda: site.fail(name, timeout=2, **options)["nodes"]["gpu-01"]["cordoned"])
        eventually(lambda: len(kube.find(kinds.POD, name, fields="spec.nodeName=gpu-01")) == 1)
        since = kube.snapshot(kinds.POD, name, labels="", fields="")[1]
        result = site.fail(name, timeout=2, **options)
        assert evictions_of(kube, name, since) == 0
    assert f"gpu-01 blocked by pod {name}/guarded of tenant acme (PodDisruptionBudget {name}/keep" in result["msg"]
    assert [node["cordoned"] for node in result["nodes"].values()] == [True, False]
    kube.delete(kinds.DISRUPTION_BUDGET, budget)
    assert [node["cordoned"] for node in site.run(name, **options)["nodes"].values()] == [False, False]


@pytest.mark.soak
def test_an_upgrade_on_all_nodes_at_once_names_its_blocker_too(site, kube, name, tenant_namespace):
    site.run(name, **TWO, packages=tuning(interrupt=NOOP))
    site.start_pod(name, "guarded", "gpu-02", labels={"app": "guarded"})
    budget = protect(kube, name, {"app": "guarded"})
    options = {**TWO, "packages": tuning(interrupt=NOOP, version="2.0.0"), "all_at_once": True}
    eventually(lambda: site.fail(name, timeout=2, **options)["nodes"]["gpu-02"]["cordoned"])
    assert f"gpu-02 blocked by pod {name}/guarded" in site.fail(name, timeout=1, **options)["msg"]
    kube.delete(kinds.DISRUPTION_BUDGET, budget)
    assert site.run(name, **options)["status"] == "complete"


def test_a_wrong_image_is_found_before_a_pod_is_evicted(site, kube, name, tenant_namespace):
    job = site.start_pod(name, "train", "gpu-01")
    # What a killed run leaves. No scheduler takes it, so its phase stays as it is set here.
    ours = {"app.kubernetes.io/managed-by": "gpufleet.tenancy"}
    ready_for_pods(kube, NAMESPACE)
    kube.create(kinds.POD, pod("gpufleet-pull-0000", NAMESPACE, labels=ours, schedulerName="none"))
    status = f"{kinds.POD.path(NAMESPACE, 'gpufleet-pull-0000')}/status"
    kube.request("PATCH", status, {"status": {"phase": "Failed"}}, content_type="application/merge-patch+json")
    message = site.fail(name, **TWO, packages=tuning(image="example.invalid/no-such-image", interrupt=REBOOT))["msg"]
    assert "gpu-01 cannot pull example.invalid/no-such-image:1.0.0 (Back-off pulling image" in message
    assert site.resource(name) is None
    assert kube.get(kinds.POD, "train", name)["metadata"] == job["metadata"]
    eventually(lambda: not kube.find(kinds.POD, NAMESPACE, labels="app.kubernetes.io/managed-by=gpufleet.tenancy"))


def test_an_image_that_a_node_cannot_pull_ends_the_wait_and_its_correction_goes_on(site, name, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(waiting, "PULL_SECONDS", 0)
        result = site.fail(name, **ONE, packages=tuning(image="example.invalid/no-such-image"))
    assert "gpu-01 cannot pull example.invalid/no-such-image:1.0.0" in result["msg"]
    assert (result["status"], result["nodes"]["gpu-01"]["status"]) == ("erroring", "in_progress")
    assert site.run(name, **ONE, packages=tuning())["status"] == "complete"


def test_a_good_reboot_is_no_failure_and_serves_all_packages(site, name):
    base = {"base": tuning(interrupt={"type": "restartAllServices"})["tuning"]}
    with site.history(name) as history:
        assert site.run(name, **TWO, packages=base | tuning(interrupt=REBOOT))["status"] == "complete"
    assert history.batches == [{"gpu-01"}, {"gpu-02"}]
    assert ("erroring" in history.statuses) == (site.generation == "skyhook")
    assert {("base", "interrupt", "skipped"), ("tuning", "interrupt", "in_progress")} <= history.steps
    assert ("base", "interrupt", "in_progress") not in history.steps
    for kind in ("NotReady", "Erroring"):
        eventually(lambda kind=kind: condition(site.node("gpu-02"), f"{site.group}/{name}/{kind}")["status"] == "False")


def test_serial_and_not_waiting_for_a_drain_are_refused_where_they_would_hang(site, name, audit):
    serial = {**ONE, "packages": tuning(interrupt=NOOP), "serial": True}
    if site.generation == "nodewright":
        site.run(name, **serial, wait=False)
        eventually(lambda: site.info(name)["status"] == "complete")
        return
    with audit.no_writes():
        assert "before v0.20 repeats one stage without end" in site.fail(name, **serial)["msg"]
        assert "set wait: true" in site.fail(name, **ONE, packages=tuning(interrupt=NOOP), wait=False)["msg"]


def test_a_reboot_never_cuts_a_checkpoint_short(site, kube, name, audit, tenant_namespace):
    slow = {"annotations": {"lab.gpufleet.io/stop-seconds": "9999"}, "terminationGracePeriodSeconds": 600}
    site.start_pod(name, "train", "gpu-01", labels={"job": "long"}, **slow)
    options = {**ONE, "packages": tuning(interrupt=REBOOT)}
    try:
        if site.generation == "skyhook":
            with audit.no_writes():
                assert f"would cut short pod {name}/train of tenant acme" in site.fail(name, **options)["msg"]
            options["non_interrupt_labels"] = {"job": "long"}
            kube.delete(kinds.POD, kube.get(kinds.POD, "train", name))
        eventually(lambda: site.fail(name, timeout=2, **options)["nodes"]["gpu-01"]["cordoned"])
        eventually(lambda: is_terminating(kube.get(kinds.POD, "train", name)))
        site.fail(name, timeout=1, **options)
        assert site.entries(name, "gpu-01") == {}
    finally:
        edit(kube, kinds.POD, "train", {"metadata": {"annotations": {"lab.gpufleet.io/stop-seconds": None}}}, name)
    assert site.run(name, **options)["status"] == "complete"


def test_only_the_old_operator_has_the_faults_for_which_it_is_refused(site, kube, name, tenant_namespace):
    """These resources are made without the module."""

    def start(suffix, node, **spec):
        spec |= {"nodeSelectors": {"matchLabels": {"kubernetes.io/hostname": node}}, "packages": tuning(interrupt=NOOP)}
        kube.create(site.kind, site.kind.new(f"{name}-{suffix}", spec=spec))

    is_old = site.generation == "skyhook"
    site.start_pod(name, "train", "gpu-02", annotations={"lab.gpufleet.io/stop-seconds": "9999"})
    with site.history(f"{name}-a") as serial:
        start("a", "gpu-01", serial=True)
        start("b", "gpu-02")
        finishing, stuck = ("b", "a") if is_old else ("a", "b")
        eventually(lambda: dig(site.resource(f"{name}-{finishing}"), "status.status") == "complete")
    assert dig(site.resource(f"{name}-{stuck}"), "status.status") != "complete"
    assert ("gpu-01" in serial.cordoned) != is_old
    assert is_terminating(kube.get(kinds.POD, "train", name))
    edit(kube, kinds.POD, "train", {"metadata": {"annotations": {"lab.gpufleet.io/stop-seconds": None}}}, name)


def test_kais_reservation_pods_stay_until_kai_removes_them(site, kube, name, tenant_namespace):
    kube.apply(kinds.NAMESPACE, kinds.NAMESPACE.new(RESERVATIONS))
    ready_for_pods(kube, RESERVATIONS)
    reservation = site.start_pod(RESERVATIONS, name, "gpu-01", labels={"runai-gpu-group": "one"})
    stays = [{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}]
    site.start_pod(name, "fraction", "gpu-01", labels={"runai-gpu-group": "one"}, tolerations=stays)
    options = {**ONE, "packages": tuning(interrupt=NOOP)}
    try:
        eventually(lambda: site.fail(name, timeout=2, **options)["nodes"]["gpu-01"]["cordoned"])
        message = site.fail(name, timeout=1, **options)["msg"]
        assert f"blocked by pod {RESERVATIONS}/{name} (it holds a GPU for {name}/fraction" in message
        assert kube.get(kinds.POD, name, RESERVATIONS)["metadata"] == reservation["metadata"]
        kube.delete(kinds.POD, reservation)
        assert site.run(name, **options)["status"] == "complete"
    finally:
        kubectl("delete", "pdb,pod", "--namespace", RESERVATIONS, "gpufleet-reservations", name, "--ignore-not-found")


def test_no_interrupt_begins_on_a_node_that_nvsentinel_repairs(site, audit, name):
    kubectl("label", "node", "gpu-02", "dgxc.nvidia.com/nvsentinel-state=remediating")
    try:
        with audit.no_writes():
            options = {**TWO, "packages": tuning(interrupt=REBOOT)}
            assert "NVSentinel is repairing gpu-02" in site.fail(name, **options)["msg"]
            assert site.run(name, check_mode=True, ignore_nodes=["gpu-02"], **options)["changed"]
    finally:
        kubectl("label", "node", "gpu-02", "dgxc.nvidia.com/nvsentinel-state-")


def test_a_node_that_is_down_ends_the_wait_and_can_be_skipped(site, kube, name):
    with down(kube, "gpu-02"):
        message = site.fail(name, **TWO, packages=tuning())["msg"]
        assert f"node gpu-02 is down, and the rollout of {name} cannot go on at 1/2 nodes" in message
        assert "ignore_nodes: [gpu-02]" in message
        assert site.run(name, ignore_nodes=["gpu-02"])["nodes"]["gpu-02"]["detail"] == "ignored"


def test_a_held_node_that_is_down_holds_up_no_rollout(site, kube, name):
    with marked(kube, kinds.NODE, ["gpu-02"], "labels", "gpufleet.io/held", "quarantined"), down(kube, "gpu-02"):
        result = site.run(name, **TWO, packages=tuning())
        assert [node["detail"] for node in result["nodes"].values()] == ["done", "is held and down"]
        assert "has not run on gpu-02, held and down" in result["warnings"][0]


@pytest.mark.soak
def test_a_repair_that_begins_during_a_rollout_keeps_its_cordon(site, kube, name, tenant_namespace, monkeypatch):
    site.start_pod(name, "guarded", "gpu-01", labels={"app": "guarded"})
    budget, options = protect(kube, name, {"app": "guarded"}), {**TWO, "packages": tuning(interrupt=NOOP)}
    follow = waiting.Watcher.follow

    def following(watcher, report):
        if report.fleet.nodes[0].is_cordoned:
            kubectl("label", "--overwrite", "node", "gpu-01", "dgxc.nvidia.com/nvsentinel-state=remediating")
        return follow(watcher, report)

    try:
        with monkeypatch.context() as patch:
            patch.setattr(waiting.Watcher, "follow", following)
            assert "NVSentinel has begun to repair gpu-01" in site.fail(name, **options)["msg"]
        kube.delete(kinds.DISRUPTION_BUDGET, budget)
        assert [node["detail"] for node in site.run(name, **options)["nodes"].values()] == ["ignored", "done"]
        assert site.node("gpu-01")["spec"]["unschedulable"]
    finally:
        kubectl("label", "node", "gpu-01", "dgxc.nvidia.com/nvsentinel-state-")
        kubectl("uncordon", "gpu-01")
