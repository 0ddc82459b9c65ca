"""A fleet of three GPU models: four nodes in node pool h100, three in l40s, and one in neither."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.plan.document import document
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.plan.wording import capacity_lines, sections
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.mutating import mutating_kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import annotations_of, labels_of, name_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.kai_scheduler import health, joining
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.ledger import Ledger
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.gpu_operator.model import PRODUCT
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.capacity import POOL_LABEL, node_pool_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import POD_GROUP, QUEUE, QUEUE_LABEL
from lab.upstream.systems import is_real
from tests.support.cluster import edit, existing, gpu_pod, kubectl, ready_for_pods, running
from tests.support.fleet import Fleet, evidence, row, statuses
from tests.support.gangs import Gangs
from tests.support.guide import manifests
from tests.support.planning import Planner
from tests.support.roles import KAI_OF_THE_LAB, Role
from tests.support.running import eventually
from tests.support.syncer import syncer_of
from tests.support.tenants import UNSTARTED, removed_afterwards
from tests.support.workloads import admitted, plain_gpu_pod, service

pytestmark = pytest.mark.slow

H100, L40S, A100 = "NVIDIA-H100-80GB-HBM3", "NVIDIA-L40S", "NVIDIA-A100-SXM4-80GB"
MODELS = {f"gpu-0{number}": model for number, model in enumerate([*[H100] * 4, *[L40S] * 3, A100], 1)}
POOLS = [{"name": "h100", "node_selector": {PRODUCT: H100}}, {"name": "l40s", "node_selector": {PRODUCT: [L40S]}}]
TENANTS = {
    # Its first node pool is not the first by name.
    "mixed": {
        "started": True,
        "gpus": {"l40s": 8, "h100": 2, "default": 0},
        "gpu_limit": {"h100": 4},
        "cpu_limit": "h100=64",
    },
    "guest": {"department": "media", "gpus": "l40s=4"},
    "vault": {"nodes": ["gpu-04", "gpu-07"]},
}
PREEMPTIBILITY = "kai.scheduler/preemptibility"


@pytest.fixture(scope="module")
def kai(lab, kube, modules):
    role = Role(lab, modules, "kai_scheduler", **KAI_OF_THE_LAB)
    with pytest.MonkeyPatch.context() as patch:
        if not is_real("kai"):
            patch.setattr(health, "SETTLE_SECONDS", 0)
        forget_products(kube)
        for node, model in MODELS.items():
            relabel(kube, node, model)
        try:
            role.run(node_pools=POOLS)
            yield role
        finally:
            role.run(node_pools=[{"name": each["name"], "state": "absent"} for each in POOLS])
            role.erase()
            kubectl("label", "nodes", "--all", f"{PRODUCT}-")
            forget_products(kube)
    assert kube.find(kinds.NODE, labels=POOL_LABEL) == []


@pytest.fixture(scope="module")
def site(lab, kube, modules, kai, tmp_path_factory):
    with removed_afterwards(lab, modules, tmp_path_factory.mktemp("kubeconfigs")) as tenants:
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda name: tenants.onboard(name, **TENANTS[name]), TENANTS))
        yield tenants
    assert [name for name in map(name_of, kube.find(QUEUE)) if not name.startswith("default-")] == []


@pytest.fixture
def inside(kube, site):
    with site.inside("mixed") as client:
        ready_for_pods(client, "default")
        yield client
        client.request("DELETE", kinds.POD.path("default"))
        eventually(lambda: not kube.find(kinds.POD, "tenant-mixed", labels=QUEUE_LABEL))


@pytest.fixture
def on_host(lab, kube, site):
    """A tenant's pods, written as its syncer writes them."""
    with contextlib.ExitStack() as exits:

        def of(tenant):
            pods = Gangs(kube, exits.enter_context(contextlib.contextmanager(syncer_of)(lab, tenant)))
            exits.callback(pods.clear)
            return pods

        yield of


def forget_products(kube):
    """Keep the nodes from seeming to have changed their product between this file and another."""
    Ledger(kube, Run()).update_gpus(lambda _had: {})


def relabel(kube, node, model):
    edit(kube, kinds.NODE, node, {"metadata": {"labels": {PRODUCT: model}}})


def pool_of(kube, node):
    return node_pool_of(kube.get(kinds.NODE, node))


def queues(kube, owner):
    """Each of a tenant's or a department's queues: its node pool, parent, quota and cap."""
    fields = ("parentQueue", "resources.gpu.quota", "resources.gpu.limit")
    own = (each for each in kube.find(QUEUE) if name_of(each).partition(".")[0] == owner)
    return {name_of(each): (node_pool_of(each), *(dig(each["spec"], field) for field in fields)) for each in own}


def queued(tenant, pool, name="train", **options):
    return gpu_pod(f"{tenant}.{pool}", name, labels={POOL_LABEL: pool, **options.pop("labels", {})}, **options)


def requiring(*terms):
    expressions = [{"matchExpressions": [{"key": PRODUCT, "operator": how, "values": values}]} for how, values in terms]
    return {
        "affinity": nest({"nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms": expressions})
    }


def model_under(inside, name):
    return MODELS[running(inside, name, "default")["spec"]["nodeName"]]


def waiting_for(kube, tenant, reason):
    groups = kube.find(POD_GROUP, f"tenant-{tenant}")
    return [each["spec"]["queue"] for each in groups if reason in str(dig(each, "status.schedulingConditions"))]


def test_each_node_pool_has_its_own_tree_of_queues_and_a_second_run_writes_nothing(kube, audit, kai, site):
    assert [pool_of(kube, node) for node in MODELS] == [*["h100"] * 4, *["l40s"] * 3, "default"]
    assert queues(kube, "mixed") == {
        "mixed": ("default", "tenants", 0, -1),
        "mixed.h100": ("h100", "tenants.h100", 2, 4),
        "mixed.l40s": ("l40s", "tenants.l40s", 8, -1),
    }
    cpus = [dig(kube.get(QUEUE, f"mixed.{pool}"), "spec.resources.cpu.limit") for pool in ("h100", "l40s")]
    assert cpus == [64000, -1]
    assert queues(kube, "vault") == {
        "vault": ("default", "dedicated-tenants", 0, 0),
        "vault.h100": ("h100", "dedicated-tenants.h100", 8, -1),
        "vault.l40s": ("l40s", "dedicated-tenants.l40s", 8, -1),
    }
    # Only in l40s do two departments share nodes beside a dedicated one.
    assert queues(kube, "shared") == {"shared.gpufleet.io.l40s": ("l40s", None, 16, -1)}
    assert queues(kube, "media")["media.l40s"] == ("l40s", "shared.gpufleet.io.l40s", 4, -1)
    with audit.no_writes():
        assert not kai.run(node_pools=POOLS)["changed"]
        results = [site.onboard(name, **TENANTS[name]) for name in ("guest", "vault")]
    assert not any(each["changed"] for each in results)
    assert "GPUs in node pool l40s: 4 guaranteed, may borrow any" in "\n".join(results[0]["summary"])


def test_what_the_node_pools_cannot_give_is_refused_before_any_write(audit, site):
    with audit.no_writes():
        assert "node pool h10, which the host does not have" in site.refusal("new", gpus={"h10": 1})
        assert "Did you mean l40s?" in site.refusal("new", nodes=["gpu-03"], gpu_limit={"l40": 1})
        assert "only 4 of the 16 shared GPUs there" in site.refusal("new", gpus={"h100": 1, "l40s": 5})
        assert "only 8 of the 8 shared GPUs in node pool default" in site.refusal("new", gpus=9)
        assert "would leave 8 shared GPUs in node pool l40s" in site.refusal("new", nodes=["gpu-06"])
        assert "give a number for each" in site.refusal("vault", **TENANTS["vault"], gpus=8)


def test_a_pod_chooses_by_label_or_product_and_else_gets_the_first(inside):
    def placing(**options):
        labels = labels_of(admitted(inside, plain_gpu_pod(**options)))
        return labels[QUEUE_LABEL], labels.get(POOL_LABEL)

    first, second, default = ("mixed.l40s", "l40s"), ("mixed.h100", "h100"), ("mixed", None)
    assert placing() == placing(labels={QUEUE_LABEL: "mixed"}) == placing(nodeSelector={"a": "b"}) == first
    assert placing(labels={POOL_LABEL: "h100"}) == placing(labels={QUEUE_LABEL: "mixed.h100"}) == second
    assert placing(nodeSelector={PRODUCT: H100}) == placing(nodeSelector={POOL_LABEL: "h100"}) == second
    assert placing(**requiring(("In", ["other", H100]))) == placing(**requiring(("NotIn", [L40S]))) == second
    assert placing(**requiring(("In", [H100]), ("In", [L40S]))) == placing(**requiring(("Exists", None))) == first
    assert placing(labels={POOL_LABEL: "default"}) == placing(nodeSelector={PRODUCT: A100}) == default
    with pytest.raises(ApiError, match=rf"fits none of this cluster's node pools: choose from l40s \({L40S}\), h100"):
        placing(nodeSelector={PRODUCT: "NVIDIA-B200"})


def test_priorities_and_updates_go_by_the_room_in_the_pods_node_pool(inside):
    def preemptibility(pool):
        body = plain_gpu_pod(count=4, labels={POOL_LABEL: pool, "priorityClassName": "inference"})
        return labels_of(admitted(inside, body)).get(PREEMPTIBILITY)

    def surge(model):
        body = service(model.lower(), count=4, nodeSelector={PRODUCT: model})
        body["spec"]["paused"] = True
        with existing(inside, kinds.DEPLOYMENT, body):
            update = nest({"spec.template.metadata.labels": {"version": "2"}})
            updated = edit(inside, kinds.DEPLOYMENT, name_of(body), update, "default")
        return dig(updated, "spec.strategy.rollingUpdate.maxSurge")

    assert (preemptibility("l40s"), preemptibility("h100")) == (None, "preemptible")
    assert (surge(L40S), surge(H100)) == ("25%", 0)


def test_pods_run_on_their_model_and_a_cap_holds_in_its_node_pool_alone(kube, inside):
    inside.create(kinds.POD, plain_gpu_pod("fast", 4, nodeSelector={PRODUCT: H100}))
    inside.create(kinds.POD, plain_gpu_pod("old", 1, labels={POOL_LABEL: "default"}))
    assert (model_under(inside, "fast"), model_under(inside, "old")) == (H100, A100)
    inside.create(kinds.POD, plain_gpu_pod("more", 1, labels={POOL_LABEL: "h100"}))
    inside.create(kinds.POD, plain_gpu_pod("usual", 8))
    assert model_under(inside, "usual") == L40S
    assert eventually(lambda: waiting_for(kube, "mixed", "OverLimit")) == ["mixed.h100"]


def test_a_guarantee_is_reclaimed_in_its_node_pool_while_the_others_are_idle(kube, inside, on_host):
    guest = on_host("guest")
    names = [f"job-{number}" for number in range(4)]
    for name in names:
        guest.syncer.client.create(kinds.POD, guest.syncer.place(queued("guest", "l40s", name, gpus=4)))
    assert set(guest.running(names)) == {"gpu-05", "gpu-06"}
    inside.create(kinds.POD, plain_gpu_pod("owner", 4))
    assert model_under(inside, "owner") == L40S
    assert len(guest.pods()) == 3


def test_the_host_keeps_a_pod_to_the_node_pools_that_were_given(on_host):
    syncer = on_host("guest").syncer

    def denial(body):
        return syncer.denial(syncer.try_create, body)

    assert syncer.try_create(queued("guest", "l40s"))
    assert "was not given node pool h100: choose from l40s" in denial(queued("guest", "h100"))
    assert "was not given node pool default" in denial(gpu_pod("guest"))
    for queue in ("guest", "guest.h100", "mixed.l40s"):
        assert "kai.scheduler/queue: guest.l40s" in denial(gpu_pod(queue, labels={POOL_LABEL: "l40s"}))


def test_a_dedicated_tenants_gang_starts_whole_and_in_one_node_pool(on_host):
    vault = on_host("vault")
    own = {
        "nodeSelector": {"gpufleet.io/tenant": "vault"},
        "tolerations": [{"key": "gpufleet.io/tenant", "value": "vault"}],
    }
    first = vault.add("a", "ddp", 2, 4, labels={POOL_LABEL: "h100"}, **own)
    vault.group(first)
    stray = vault.add("b", "ddp", 2, 4, labels={POOL_LABEL: "l40s"}, **own)
    assert "a gang runs in one node pool" in vault.why_left_out(stray)
    assert vault.nodes([first, stray]) == []
    second = vault.add("c", "ddp", 2, 4, labels={POOL_LABEL: "h100"}, **own)
    assert vault.running([first, second]) == ["gpu-04"] * 2


def test_a_launcher_without_a_selector_follows_its_workers(inside):
    torch = kinds.Kind("kubeflow.org/v1", "PyTorchJob", "pytorchjobs")
    crd = kinds.Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", False)
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {"group": "kubeflow.org", "scope": "Namespaced", "names": {"kind": torch.name, "plural": torch.plural}}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    inside.create(crd, crd.new("pytorchjobs.kubeflow.org", spec={**spec, "versions": versions}))
    roles = {
        "Master": {"template": {"spec": plain_gpu_pod(count=0)["spec"]}},
        "Worker": {"replicas": 2, "template": {"spec": plain_gpu_pod(nodeSelector={PRODUCT: H100})["spec"]}},
    }

    def stored():
        with contextlib.suppress(ApiError):
            job = torch.new("ddp", "default", spec={"pytorchReplicaSpecs": roles})
            return inside.request("POST", torch.path("default"), job, query={"dryRun": "All"}, retry=False)

    master = eventually(stored)["spec"]["pytorchReplicaSpecs"]["Master"]["template"]
    launcher = admitted(inside, plain_gpu_pod(count=0, annotations=annotations_of(master)))
    assert labels_of(launcher)[QUEUE_LABEL] == "mixed.h100"


def test_the_tenants_page_tells_of_its_node_pools_and_its_example_runs(site, inside):
    page = (site.folder / "mixed.md").read_text()
    assert f"GPUs in node pool `h100` (`{H100}`): 2 guaranteed. You may borrow idle ones, up to 4 in all" in page
    assert "CPUs of GPU pods in node pool `h100`: at most 64." in page
    assert "A pod runs in node pool `l40s` unless it chooses another" in page
    inside.create(kinds.POD, kinds.POD.new("hello", "default", **manifests(page)["Job/hello"]["spec"]["template"]))
    assert MODELS[eventually(lambda: dig(inside.get(kinds.POD, "hello", "default"), "spec.nodeName"))] == L40S


def test_a_change_of_node_pools_that_would_break_a_guarantee_is_refused(audit, kai, site):
    h100, l40s = POOLS
    with audit.no_writes():
        taken = kai.refusal(node_pools=[{**h100, "nodes": ["gpu-05"]}, l40s])
        assert "tenants guest, mixed are guaranteed 12 GPUs in node pool l40s, and the shared nodes have 8" in taken
        assert "tenant vault is guaranteed 8 GPUs in node pool h100" in kai.refusal(
            node_pools=[{**l40s, "nodes": ["gpu-04"]}]
        )
        assert "would break a guarantee" in kai.refusal(node_pools=[{"name": "l40s", "state": "absent"}])
        overlap = kai.refusal(node_pools=[{"name": "all", "node_selector": {"nvidia.com/gpu.present": True}}])
        assert "node gpu-01 fits both node pool h100 and node pool all" in overlap
        confirmed = kai.run(node_pools=[{**h100, "nodes": ["gpu-05"]}], confirm_shortfall="l40s", check_mode=True)
        assert "Until onboard-tenant.yml has run" in confirmed["warnings"][0]
        harmless = kai.run(
            node_pools=[{**l40s, "nodes": ["gpu-01"]}, {"name": "b", "node_selector": {PRODUCT: "B"}}], check_mode=True
        )
        assert f"node pool b matches no node yet. The nodes have {PRODUCT}={A100}" in harmless["warnings"][0]


def test_a_node_keeps_its_node_pool_while_pods_run_there_that_the_new_scheduler_would_not_count(audit, kai, inside):
    inside.create(kinds.POD, plain_gpu_pod("old", labels={POOL_LABEL: "default"}))
    running(inside, "old", "default")
    with audit.no_writes():
        refusal = kai.refusal(node_pools=[{**POOLS[0], "nodes": ["gpu-08"]}])
    assert "h100 would neither count against a cap nor reclaim the pods that run on gpu-08" in refusal
    assert "kai_scheduler_confirm_shortfall=default," in refusal


def test_a_node_that_joins_is_labelled_once_its_product_is_known(kube, kai):
    with existing(kube, kinds.NODE, kinds.NODE.new("gpu-09", metadata={"labels": {"kubernetes.io/os": "linux"}})):
        assert pool_of(kube, "gpu-09") == "default"
        relabel(kube, "gpu-09", L40S)
        assert pool_of(kube, "gpu-09") == "l40s"
        relabel(kube, "gpu-09", None)
        relabel(kube, "gpu-09", H100)
        assert pool_of(kube, "gpu-09") == "l40s"


def test_a_label_does_not_take_a_node_in_use_from_under_its_guarantees(kube, site):
    for model in (None, H100, A100):
        relabel(kube, "gpu-08", model)
        assert pool_of(kube, "gpu-08") == "default"


def test_the_audit_counts_each_node_pool_and_says_when_a_product_changes(kube, modules, playbooks, site, inside):
    hosts = {name: site.options(name, **variables)["variables"] for name, variables in TENANTS.items()}
    fleet = Fleet(modules, playbooks, site, hosts)
    inside.create(kinds.POD, plain_gpu_pod("fast", 3, labels={POOL_LABEL: "h100"}))
    running(inside, "fast", "default")
    relabel(kube, "gpu-04", L40S)
    edit(kube, kinds.NODE, "gpu-06", {"spec": {"unschedulable": True}})
    try:
        report = fleet.audit(audit_fail_on="never")
    finally:
        relabel(kube, "gpu-04", H100)
        edit(kube, kinds.NODE, "gpu-06", {"spec": {"unschedulable": None}})
    for tenant in TENANTS:
        assert {statuses(report, tenant)[check] for check in ("ledger", "queue", "evasions", "counted")} == {"pass"}
    assert {statuses(report, "")[check] for check in ("departments", "orphans")} == {"pass"}
    assert evidence(report, "", "node-pools") == f"Node pool h100 has gpu-04 ({L40S}), which the selectors put in l40s."
    assert f"its GPUs are {L40S}, and were {H100}" in json.dumps(report["findings"])
    [short] = [each["evidence"] for each in report["findings"] if each["check"] == "capacity"]
    assert "12 GPUs in node pool l40s, and the shared pool has 8 ready. Out of service: gpu-06" in short
    assert row(report, "mixed")["node_pools"][1] == {
        "name": "h100",
        "guaranteed": 2,
        "capped": 4,
        "allocated": 3,
        "requested": 3,
    }
    files = {path.name: path.read_text() for path in fleet.folder.iterdir()}
    assert "vault,l40s,8,8,0,0" in files["node-pools.csv"].splitlines()
    assert 'gpufleet_tenant_node_pool_allocated_gpus{tenant="mixed",node_pool="h100"} 3\n' in files["audit.prom"]
    assert 'gpufleet_node_pool_shared_gpus{node_pool="h100"} 24\n' in files["audit.prom"]
    assert all(text in files["audit.html"] for text in ('id="node-pools"', "Node pool l40s", A100, "mixed.h100"))


def test_the_plan_counts_each_node_pool_and_names_a_change_of_model(modules, site):
    hosts = {"guest": {**TENANTS["guest"], "gpus": {"h100": 6}}, "vault": {"nodes": ["gpu-04", "gpu-08"]}}
    [host] = document([Planner(modules, site).plan(hosts)])["hosts"]
    text = "\n".join(line for section in sections(host) for entry in section.entries for line in entry)
    assert "~ guest changes: 0 -> 6 GPUs guaranteed in node pool h100; 4 -> 0 GPUs guaranteed in node pool l40s" in text
    assert "- guest: revokes the use of node pool l40s by new pods" in text
    assert f"gets another model: gpu-08 ({A100})" in " ".join(host["tenants"][1]["warnings"])
    assert capacity_lines(host)[1:] == [
        "Free afterwards in node pool h100: 16 of 24 shared GPUs (now 22).",
        "Free afterwards in node pool l40s: 16 of 24 shared GPUs (now 4).",
    ]


def test_lost_claims_are_rebuilt_with_their_node_pools(kube, site):
    before = Ledger(kube, Run()).claims()
    edit(kube, kinds.CONFIG_MAP, "ledger", {"data": {f"tenant.{name}": None for name in TENANTS}}, "gpufleet-system")
    site.onboard("guest", **TENANTS["guest"])
    assert (Ledger(kube, Run()).gaps(), Ledger(kube, Run()).claims()) == ({}, before)


def test_a_node_pool_that_is_taken_away_is_closed_and_its_pods_stay_counted(kube, audit, site, on_host):
    guest, moved = on_host("guest"), {**TENANTS["guest"], "gpus": 1}
    guest.syncer.client.create(kinds.POD, guest.syncer.place(queued("guest", "l40s")))
    guest.running(["train"])
    site.onboard("guest", **moved)
    assert queues(kube, "guest") == {"guest": ("default", "media", 1, -1), "guest.l40s": ("l40s", "media.l40s", 0, 0)}
    assert queues(kube, "media")["media.l40s"][2] == 0
    eventually(lambda: dig(kube.get(QUEUE, "guest.l40s"), "status.allocated", {}).get("nvidia.com/gpu") == "1")
    assert "was not given node pool l40s" in guest.syncer.denial(guest.syncer.try_create, queued("guest", "l40s", "b"))
    with audit.no_writes():
        site.onboard("guest", **moved)
    guest.clear()
    site.onboard("guest", **TENANTS["guest"], state="paused")
    assert (site.info("guest")["node_pools"], queues(kube, "guest")["guest.l40s"][2:]) == ({"l40s": 0}, (0, 0))


@pytest.mark.soak
def test_a_survey_sets_the_order_and_a_move_brings_a_node_pool_along(kube, modules, plays, site, name):
    inventory = plays.inventory({}, tenant_trusted=True, **UNSTARTED)
    plays.onboard(inventory, "-e", "tenant_gpus=l40s=0,h100=1", tenant_name=name).succeeded()
    plays.onboard(inventory, tenant_name=name, tenant_gpu_limit="h100: 2").succeeded()
    assert annotations_of(kube.get(kinds.NAMESPACE, f"tenant-{name}"))["gpufleet.io/node-pools"] == "l40s,h100"
    assert queues(kube, name)[f"{name}.h100"][2:] == (1, 2)

    larger = {"vault": site.options("vault", nodes=["gpu-04", "gpu-07", "gpu-08"])["variables"]}
    fleet = Fleet(modules, None, site, larger)
    move = fleet.options()["inventory"] | {
        "settings": {"variables": {"move_node_name": "gpu-08", "move_node_to": "vault"}}
    }
    assert "now has the node pools h100, l40s, default" in " ".join(
        modules.run("node_move", inventory=move)["warnings"]
    )
    assert queues(kube, "vault")["vault"][2:] == (8, -1)
    site.onboard("vault", **TENANTS["vault"])


@pytest.mark.soak
def test_a_site_with_tenants_takes_up_node_pools_as_the_manual_says(kube, kai, site):
    for tenant in ("mixed", "guest"):
        site.offboard(tenant)
    kai.run(node_pools=[{"name": each["name"], "state": "absent"} for each in POOLS], confirm_shortfall="h100,l40s")
    site.onboard("vault", **TENANTS["vault"])
    site.onboard("old", gpus=20)
    assert (site.info("vault")["gpus"], site.info("vault")["node_pools"]) == (16, {})

    every = [POOLS[0], {"name": "l40s", "node_selector": {PRODUCT: [L40S, A100]}}]
    assert "-e kai_scheduler_confirm_shortfall=default," in kai.refusal(node_pools=every)
    kai.run(node_pools=every, confirm_shortfall="default")
    assert "can get no GPU" in " ".join(site.onboard("old", gpus=20, check_mode=True)["warnings"])
    site.onboard("old", gpus={"h100": 20})
    site.onboard("vault", **TENANTS["vault"])
    assert [site.info(each)["node_pools"] for each in ("old", "vault")] == [{"h100": 20}, {"h100": 8, "l40s": 8}]
    assert queues(kube, "tenants") == {"tenants": ("default", None, 0, -1), "tenants.h100": ("h100", None, 20, -1)}


@pytest.mark.soak
def test_without_mutating_policies_a_run_labels_the_node_that_joined(kube, kai, monkeypatch):
    for kind in mutating_kinds(kube):
        kube.delete(kind, kube.get(kind, joining.JOINING_POLICY))
    with existing(kube, kinds.NODE, kinds.NODE.new("gpu-09", metadata={"labels": {PRODUCT: L40S}})):
        edit(kube, kinds.NODE, "gpu-09", {"metadata": {"labels": {POOL_LABEL: None}}})
        with monkeypatch.context() as patch:
            patch.setattr(joining, "mutating_kinds", lambda _kube: None)
            assert "run site.yml again whenever a GPU node joins" in " ".join(kai.run(node_pools=POOLS)["warnings"])
        assert pool_of(kube, "gpu-09") == "l40s"
    kai.run(node_pools=POOLS)
