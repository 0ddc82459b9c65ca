"""Who gets an RDMA device, judged by the real API server. The nodes only say that they have one."""

import contextlib
from functools import partial

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import annotations_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.partitions.membership import tenants_needing_keys
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.ledger import Ledger
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.network_operator.devices import site_resources
from tests.support.cluster import edit, gpu_pod, kubectl, pod, ready_for_pods, running
from tests.support.fabric import start, wait_for_tables
from tests.support.fleet import Fleet, evidence, named, statuses
from tests.support.marks import licensed
from tests.support.runai_tenants import LICENCE, PRIVATE
from tests.support.running import ROOT, eventually
from tests.support.syncer import syncer_of
from tests.support.tenants import UNSTARTED
from tests.support.workloads import admitted, group_of, plain_gpu_pod

OFFERING = ["gpu-03", "gpu-06"]
OFF, SETTING = "ask the operator for tenant_rdma: true", "gpufleet.io/rdma"
SIDE = {"name": "side", "image": "example.invalid/side:1"}


def asking(units=1, resource="rdma/ib"):
    return {"resources": {"limits": {resource: str(units)}}}


def mofed(**entry):
    return {"env": [{"name": "NVIDIA_MOFED", **entry}]}


REQUESTS = {
    "a container": pod(container=asking()),
    "another plugin's resource": pod(container=asking(resource="rdma/hca_shared_devices_a")),
    "an init container": pod(initContainers=[SIDE | asking()]),
    "a sidecar": pod(initContainers=[SIDE | asking() | {"restartPolicy": "Always"}]),
    "the runtime's variable": pod(container=mofed(value="enabled")),
    "the variable from another": pod(initContainers=[SIDE | mofed(value="$(MODE)")]),
    "the variable from a label": pod(container=mofed(valueFrom={"fieldRef": {"fieldPath": "metadata.labels['a']"}})),
}


@pytest.fixture
def offer(kube):
    def offer(slots, nodes=OFFERING):
        status = {key: {"rdma/ib": slots} for key in ("capacity", "allocatable")}
        for node in nodes:
            path = f"{kinds.NODE.path(None, node)}/status"
            kube.request("PATCH", path, {"status": status}, content_type="application/merge-patch+json")

    offer("1000")
    yield offer
    offer(None)


@pytest.fixture
def syncer(lab, name):
    yield from syncer_of(lab, name)


def is_admitted(syncer, body):
    with contextlib.suppress(ApiError):
        return bool(syncer.try_create(body))
    return False


def has_settled(syncer, *, is_open):
    """Admission reads the namespace from a cache."""
    eventually(lambda: is_admitted(syncer, pod()) and is_admitted(syncer, REQUESTS["a container"]) is is_open)


def test_pods_get_the_device_only_while_the_tenant_has_rdma(kube, audit, tenants, offer, syncer, name):
    assert tenants.onboard(name)["tenant"]["rdma"] is False
    ready_for_pods(kube, syncer.namespace)
    eventually(lambda: not is_admitted(syncer, REQUESTS["a container"]))
    has_settled(syncer, is_open=False)
    for body in REQUESTS.values():
        assert OFF in syncer.denial(syncer.try_create, body)
    with pytest.raises(ApiError, match="Limit must be set"):
        syncer.try_create(pod(container={"resources": {"requests": {"rdma/ib": "1"}}}))
    syncer.try_create(pod(container=asking(0) | mofed(value="disabled")))

    assert not [each for each in tenants.onboard(name, rdma="yes")["warnings"] if "RDMA" in each]
    has_settled(syncer, is_open=True)
    for body in REQUESTS.values():
        syncer.try_create(body)
    assert "ask for 1" in syncer.denial(syncer.try_create, pod(container=asking(2)))
    syncer.client.create(kinds.POD, syncer.place(pod("trainer", container=asking() | mofed(value="enabled"))))
    assert running(kube, "trainer", syncer.namespace)["spec"]["nodeName"] in OFFERING
    with audit.no_writes():
        assert not tenants.onboard(name, rdma=True)["changed"]
        assert "but trainer asks for it" in tenants.refusal(name)

    # As 1.0.0 left it: open, until its own onboarding has an answer.
    edit(kube, kinds.NAMESPACE, syncer.namespace, {"metadata": {"annotations": {SETTING: None}}})
    eventually(lambda: is_admitted(syncer, pod(container=asking(2))))
    assert "set it to true, or to false" in tenants.refusal(name)

    assert "trainer keeps its device" in " ".join(tenants.onboard(name, rdma=False)["warnings"])
    has_settled(syncer, is_open=False)
    syncer.try_patch("trainer", {"spec": {"containers": [{"name": "main", "image": "example.invalid/work:2"}]}})
    debugging = {"spec": {"ephemeralContainers": [SIDE | mofed(value="enabled")]}}
    assert OFF in syncer.denial(syncer.try_patch, "trainer", debugging, "/ephemeralcontainers")


@pytest.mark.slow
def test_an_untrusted_tenants_image_cannot_ask_nvidias_runtime_for_the_device(kube, tenants, offer, syncer, name):
    options = {"started": True, "trusted": False, "nodes": ["gpu-06"]}
    tenants.onboard(name, **options)
    unset = gpu_pod(name, runtimeClassName="nvidia", nodeSelector={"gpufleet.io/tenant": name})
    assert "set NVIDIA_MOFED=disabled in each container" in syncer.denial(syncer.try_create, unset)

    off, blind = mofed(value="disabled")["env"], [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}]
    with tenants.inside(name) as inside:
        ready_for_pods(inside, "default")
        assert "env" not in admitted(inside, plain_gpu_pod())["spec"]["containers"][0]
        assert admitted(inside, pod(annotations={"gpu-fraction": "0.5"}))["spec"]["containers"][0]["env"] == off
        # With a subdomain, vCluster adds its helper.
        extras = {"initContainers": [SIDE | {"env": blind}], "hostname": "plain", "subdomain": "all"}
        inside.create(kinds.POD, plain_gpu_pod(runtimeClassName="nvidia", **extras))
        assert running(inside, "plain", "default")["spec"]["initContainers"][0]["env"] == blind + off
        image = [f"--image={SIDE['image']}", "--image-pull-policy=Always"]
        kubectl("debug", "plain", "--namespace=default", *image, kubeconfig=tenants.kubeconfig(name))
        assert off[0] in inside.get(kinds.POD, "plain", "default")["spec"]["ephemeralContainers"][0]["env"]

    offer(None)
    tenants.onboard(name, **options)
    eventually(lambda: is_admitted(syncer, unset), 10)


def test_an_untrusted_tenant_needs_its_own_nodes_and_a_partition(audit, modules, tenants, name):
    auto_nodes = [{"provider": "metal3", "static": [{"name": "base", "quantity": 2}]}]
    private = {
        "isolation": "private",
        "auto_nodes": auto_nodes,
        "licence": {"host": "localhost", "access_key": "hunter2"},
    }
    with audit.no_writes():
        assert "set tenant_isolation: dedicated" in tenants.refusal(name, trusted=False, rdma=True)
        assert "it has no InfiniBand partition" in tenants.refusal(name, nodes=["gpu-06"], rdma=True)
        options = tenants.options(name, **private, trusted=False, rdma=True)
        assert "Auto Nodes are not known" in modules.refusal("tenant", **options, fabric={"backend": "ufm"})


def test_the_device_opens_after_the_keys_are_checked_and_the_ports_have_moved(kube, modules, tenants, name):
    """The test answers for the role, which would take the fabric's steps."""

    def steps(state="present", **variables):
        options, resume = tenants.options(name, nodes=["gpu-06"], **variables), {}
        while True:
            result = modules.run("tenant", **options, state=state, fabric={"backend": "ufm"}, resume=resume)
            if not result["pending"]:
                return
            yield result["pending"], annotations_of(kube.get(kinds.NAMESPACE, f"tenant-{name}")).get(SETTING)
            resume = result["resume"]

    def asks_for_keys(**variables):
        return [pending["fabric_check"]["needs_keys"] for pending, _ in steps(**variables) if "fabric_check" in pending]

    def needing_keys():
        return tenants_needing_keys(kube, Ledger(kube, Run()).claims())

    try:
        taken = list(steps(rdma=True))
        assert taken[0][0]["fabric_check"]["needs_keys"]
        assert next(setting for pending, setting in taken if "partition" in pending) == "false"
        assert annotations_of(kube.get(kinds.NAMESPACE, f"tenant-{name}"))[SETTING] == "true"
        assert needing_keys() == [name]
        assert (asks_for_keys(rdma=True), asks_for_keys(rdma=True, trusted=True), needing_keys()) == ([], [], [])
        assert "set ib_fabric_backend" in tenants.refusal(name, nodes=["gpu-06"], rdma=True)
        assert asks_for_keys(rdma=True) == [True]

        ready_for_pods(kube, f"tenant-{name}")
        holder = kube.create(kinds.POD, pod("trainer", f"tenant-{name}", container=asking()))
        assert (asks_for_keys(rdma=False), needing_keys()) == ([], [name])
        kube.delete(kinds.POD, holder)
        eventually(lambda: not needing_keys())
        assert asks_for_keys(rdma=True) == [True]
    finally:
        list(steps("absent", confirm_delete=name))


@pytest.mark.slow
def test_the_example_runs_as_a_gang_on_the_nodes_that_offer_rdma(kube, modules, playbooks, tenants, offer, name):
    fleet = Fleet(modules, playbooks, tenants, {name: {"tenant_trusted": True, "tenant_gpus": 16, "tenant_rdma": True}})
    fleet.onboard()
    with tenants.inside(name) as inside:
        ready_for_pods(inside, "default")
        kubectl("apply", "--filename", ROOT / "examples/rdma-training.yaml", kubeconfig=tenants.kubeconfig(name))

        def placed():
            pods = inside.find(kinds.POD, "default", labels="app=rdma-training")
            return pods if [bool(dig(each, "spec.nodeName")) for each in pods] == [True, True] else None

        pods = eventually(placed)
        inside.create(kinds.POD, pod("notebook", container=asking()))
        running(inside, "notebook", "default")
    assert sorted(each["spec"]["nodeName"] for each in pods) == OFFERING
    groups = list(map(partial(group_of, kube, name), pods))
    assert [(group["minMember"], group["queue"]) for group in groups] == [(2, name)] * 2

    report = fleet.audit()
    assert (named(report), statuses(report, name)["rdma"]) == ([], "pass")
    page = (fleet.folder / "audit.html").read_text()
    assert "Nodes offer rdma/ib" in page
    assert "2 of 8 nodes" in page

    fleet.hosts[name]["tenant_rdma"] = False
    report = fleet.onboard().audit()
    assert named(report) == [(name, "rdma")]
    assert "pods still have the device: notebook-" in evidence(report, name, "rdma")


@pytest.mark.soak
@pytest.mark.slow
def test_an_untrusted_tenant_gets_rdma_once_the_manager_runs_with_its_keys(
    kube, audit, playbooks, plays, offer, tmp_path
):
    fabric = start(tmp_path, "opensm")
    site = ["--inventory=inventories/lab-fabric", f"--extra-vars=lab_fabric_dir={fabric.dir}"]
    acme = {"tenant_isolation": "dedicated", "tenant_nodes": ["gpu-06"], "tenant_rdma": True, **UNSTARTED}
    inventory, secured = plays.inventory({"acme": acme}), "--extra-vars=ib_fabric_profile=secured_bare_metal_cloud"
    try:
        with audit.no_writes():
            declared_only = plays.onboard(inventory, *site, secured, tenant_name="acme")
        assert declared_only.code
        assert "OpenSM has no secret m_key" in declared_only.text

        playbooks.run("playbooks/steps/fabric.yml", *site, secured).succeeded()
        plays.onboard(inventory, *site, secured, tenant_name="acme").succeeded()
        wait_for_tables(fabric, gpu_06=0x1000)
        assert annotations_of(kube.get(kinds.NAMESPACE, "tenant-acme"))[SETTING] == "true"
        weaker = playbooks.run(
            "playbooks/steps/fabric.yml", *site, "-e", "ib_fabric_confirm_downgrade=bare_metal_cloud"
        )
        assert "Tenant acme is not trusted" in weaker.text

        closing = plays.inventory({"acme": acme | {"tenant_rdma": False}})
        assert "RDMA for its new pods" in plays.onboard(closing, *site, "--check", tenant_name="acme").succeeded().text
    finally:
        plays.offboard(plays.inventory({}), *site, tenant_name="acme", tenant_confirm_delete="acme")
        fabric.down()
        kube.delete(kinds.CONFIG_MAP, kinds.CONFIG_MAP.new("fabric", "gpufleet-system"))


@pytest.mark.soak
@pytest.mark.slow
@licensed
def test_a_private_tenant_gets_an_operator_of_its_own(kube, plays, tenants):
    own = {**PRIVATE, "licence": LICENCE, "trusted": True, "rdma": True, "kubeconfig_dir": str(tenants.folder)}
    inventory = plays.inventory({"bank": {f"tenant_{key}": value for key, value in own.items()}})
    plays.onboard(inventory, "--inventory=inventories/lab", tenant_name="bank").succeeded()
    with tenants.inside("bank") as inside:
        assert (site_resources(inside), site_resources(kube)) == (["rdma/ib"], [])
