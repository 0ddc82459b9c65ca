"""What KAI makes of the queues and fences that onboarding wrote. The pool has 16 GPUs, and 48 dedicated ones idle."""

import contextlib

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, merge
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.shares import (
    check_departments,
    check_policy,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import (
    CONFIG_MAP,
    NAMESPACE,
    NODE,
    POD,
    SERVICE_ACCOUNT,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.mutating import mutating_kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import annotations_of, labels_of, name_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.ledger import Ledger
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import POD_GROUP, QUEUE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.fences.pool_queue import POOL_QUEUE
from tests.support.cluster import edit, existing, gpu_pod, running, scratch_namespace, subjects
from tests.support.roles import KAI_OF_THE_LAB, Role
from tests.support.running import eventually
from tests.support.syncer import ONE_GPU, syncer_of

TENANTS = {
    "owner": {"department": "text", "gpus": 8, "gpu_limit": 10, "gpu_fractions": True},
    "sibling": {"department": "text"},
    "stranger": {"department": "media", "gpus": 2},
    "vault": {"nodes": [f"gpu-0{number}" for number in range(3, 9)]},
}
RESERVATIONS = "kai-resource-reservation"
TEAMS = ("nlp", "vision", "recommender")
SIDE = {"name": "side", "image": "example.invalid/side:1", **ONE_GPU}
SPARK = {"spark-app-name": "pi", "spark-app-selector": "spark-" + "0123456789abcdef" * 2}
PREEMPTIBILITY = "kai.scheduler/preemptibility"
SERVICE = {"labels": {"priorityClassName": "inference"}, "annotations": {"gpufleet.io/may-borrow": "true"}}
"""The marks that a tenant's own cluster gives a Deployment's pod."""
CPU = {"resources": {"requests": {"cpu": "1"}}}


class Pods:
    """One tenant's pods on the host, written as its syncer writes them."""

    def __init__(self, kube, syncer, tenant):
        self._kube, self._syncer, self._tenant, self.namespace = kube, syncer, tenant, syncer.namespace

    def submit(self, name, gpus=None, **options):
        body = gpu_pod(self._tenant, name, gpus=gpus, **options)
        if gpus is None:
            del body["spec"]["containers"][0]["resources"]["limits"]
        self._syncer.client.create(POD, self._syncer.place(body))

    def share(self, name, annotations, **options):
        self.submit(name, annotations=annotations, **options)

    def run(self, *sizes, **options):
        names = [f"job-{len(self.all()) + number}" for number in range(len(sizes))]
        for name, gpus in zip(names, sizes, strict=True):
            self.submit(name, gpus, **options)
        return [self.running(name) for name in names]

    def running(self, name):
        return running(self._kube, name, self.namespace)

    def why_waiting(self, name):
        def reasons():
            pod = self._kube.get(POD, name, self.namespace)
            assert "nodeName" not in pod["spec"]
            group = self._kube.get(POD_GROUP, annotations_of(pod).get("pod-group-name", "none"), self.namespace)
            return [
                each["reason"] for entry in dig(group, "status.schedulingConditions", []) for each in entry["reasons"]
            ]

        return eventually(reasons)[-1]

    def refusal(self, name):
        def messages():
            conditions = dig(self._kube.get(POD, name, self.namespace), "status.conditions", [])
            return [each["message"] for each in conditions if each.get("reason") == "Unschedulable"]

        return eventually(messages)[0]

    def preemptibility(self, name):
        """What the pod's label says, once its group says the same."""

        def agreed():
            pod = self._kube.get(POD, name, self.namespace)
            group = self._kube.get(POD_GROUP, annotations_of(pod).get("pod-group-name", "none"), self.namespace)
            label = labels_of(pod).get(PREEMPTIBILITY)
            return group and group["spec"].get("preemptibility") == label and [label]

        return eventually(agreed)[0]

    def gpus(self):
        bound = [pod["spec"] for pod in self.all() if "nodeName" in pod["spec"]]
        return sum(int(spec["containers"][0]["resources"]["limits"]["nvidia.com/gpu"]) for spec in bound)

    def all(self):
        return self._kube.find(POD, self.namespace, labels="kai.scheduler/queue")

    def delete(self, name):
        self._syncer.client.delete(POD, self._kube.get(POD, name, self.namespace))
        eventually(lambda: not self._kube.get(POD, name, self.namespace))

    def clear(self):
        for pod in self.all():
            self._kube.delete(POD, pod)
        eventually(lambda: not self.all())


@pytest.fixture(scope="module")
def site(module_tenants):
    for name, variables in TENANTS.items():
        module_tenants.onboard(name, **variables)
    return module_tenants


@pytest.fixture
def pods_of(lab, kube, site):
    with contextlib.ExitStack() as exits:

        def of(tenant):
            pods = Pods(kube, exits.enter_context(contextlib.contextmanager(syncer_of)(lab, tenant)), tenant)
            exits.callback(pods.clear)
            return pods

        yield of


@pytest.fixture
def lone_gpu(kube):
    """A node with the one L40S of NVIDIA's tutorial."""
    capacity = {"cpu": "16", "memory": "64Gi", "pods": "99", "nvidia.com/gpu": "1"}
    status = {"capacity": capacity, "allocatable": capacity, "conditions": [{"type": "Ready", "status": "True"}]}
    labels = {"kubernetes.io/hostname": "l40s", "nvidia.com/gpu.memory": "46068"}
    with existing(kube, NODE, NODE.new("l40s", metadata={"labels": labels}, status=status)):
        eventually(lambda: not dig(kube.get(NODE, "l40s"), "spec.taints"))
        yield {"kubernetes.io/hostname": "l40s"}


def test_a_cap_holds_however_a_pod_asks_while_gpus_are_idle(pods_of):
    owner = pods_of("owner")
    owner.run(8, 2)
    owner.submit("whole", 1)
    owner.submit("project", 1, labels={"project": "stranger"})
    owner.submit("init", 0, initContainers=[SIDE])
    owner.submit("sidecar", initContainers=[{**SIDE, "restartPolicy": "Always"}])
    owner.share("fraction", {"gpu-fraction": "0.1"})
    owner.share("halves", {"gpu-fraction": "0.5", "gpu-fraction-num-devices": "2"})
    owner.share("memory", {"gpu-memory": "4000"})
    waiting = ("whole", "project", "init", "sidecar", "fraction", "halves", "memory")
    assert {name: owner.why_waiting(name) for name in waiting} == dict.fromkeys(waiting, "OverLimit")


def test_idle_gpus_are_borrowed_but_only_by_pods_that_can_be_preempted(pods_of):
    sibling = pods_of("sibling")
    sibling.submit("server", 1, labels={"priorityClassName": "inference"})
    sibling.submit("pinned", 1, labels={"kai.scheduler/preemptibility": "non-preemptible"})
    assert [sibling.why_waiting(name) for name in ("server", "pinned")] == ["NonPreemptibleOverQuota"] * 2
    assert {pod["spec"]["nodeName"] for pod in sibling.run(8, 8)} == {"gpu-01", "gpu-02"}
    sibling.submit("beyond-the-pool", 1)
    assert sibling.why_waiting("beyond-the-pool") == "PodSchedulingErrors"


def test_only_the_service_beyond_the_guarantee_borrows_and_is_taken_back(kube, pods_of):
    owner, stranger = pods_of("owner"), pods_of("stranger")
    stranger.run(1, 1, 6, **SERVICE, **on("gpu-01"))
    assert [stranger.preemptibility(f"job-{number}") for number in range(3)] == [None, None, "preemptible"]
    assert len(kube.find(POD_GROUP, stranger.namespace)) == 3
    owner.run(6, **on("gpu-01"))
    assert sorted(map(name_of, stranger.all())) == ["job-0", "job-1"]


def test_a_pod_that_chose_or_has_company_or_lacks_only_a_node_is_not_made_preemptible(pods_of):
    stranger = pods_of("stranger")
    gang = {"gpufleet.io/gang": "pair", "gpufleet.io/gang-size": "2"}
    stranger.submit("named", 3, labels=SERVICE["labels"])
    stranger.submit("firm", 3, **merge(SERVICE, {"labels": {PREEMPTIBILITY: "non-preemptible"}}))
    stranger.submit("spark", 3, container=CPU, **merge(SERVICE, {"labels": SPARK}))
    for member in ("left", "right"):
        stranger.submit(member, 2, **merge(SERVICE, {"annotations": gang}))
    stranger.submit("nowhere", 1, **SERVICE, **on("gpu-99"))
    for name in ("named", "firm", "spark", "left", "right", "nowhere"):
        assert ("over quota" in stranger.refusal(name)) == (name != "nowhere")
        assert stranger.preemptibility(name) == ("non-preemptible" if name == "firm" else None)


def test_a_service_that_meets_the_cap_may_borrow_too(pods_of):
    owner = pods_of("owner")
    owner.run(8, 2, **SERVICE)
    owner.submit("extra", 1, **SERVICE)
    assert "allowable limit" in owner.refusal("extra")
    assert owner.preemptibility("extra") == "preemptible"
    owner.delete("job-1")
    assert owner.running("extra")


@pytest.mark.real("kai")
@pytest.mark.parametrize(("first", "expected"), [({}, None), (SERVICE, "preemptible")], ids=["inside", "beyond"])
def test_at_the_cap_a_service_displaces_its_tenants_jobs(pods_of, first, expected):
    owner = pods_of("owner")
    owner.run(8, **first)
    owner.run(2)
    owner.run(2, **SERVICE)
    assert owner.preemptibility("job-2") == expected


@pytest.mark.real("kai")
def test_a_service_inside_its_guarantee_is_safe_from_both_of_kais_exceptions(pods_of, tenants):
    tenants.onboard("neighbour", department="media")
    owner, stranger, neighbour = map(pods_of, ("owner", "stranger", "neighbour"))
    served = [stranger.run(1, **SERVICE, **on(node))[0] for node in ("gpu-01", "gpu-02")]
    stranger.run(3, **on("gpu-02"))
    neighbour.run(4, **on("gpu-02"))
    owner.submit("whole-node", 8)
    assert owner.why_waiting("whole-node")
    assert {pod["metadata"]["uid"] for pod in served} <= survivors(stranger)


@pytest.mark.real("kai")
@pytest.mark.parametrize("priority", ["train", "inference"])
@pytest.mark.parametrize("tenant", ["sibling", "stranger"])
def test_a_guarantee_is_reclaimed_within_and_across_departments(pods_of, tenant, priority):
    owner, borrower = pods_of("owner"), pods_of(tenant)
    borrower.run(4, 4, 4, 4, labels={"priorityClassName": "build-preemptible"}, container=CPU)
    owner.run(8, labels={"priorityClassName": priority}, container=CPU)
    assert (owner.gpus(), borrower.gpus()) == (8, 8)


@pytest.mark.real("kai")
def test_a_guarantee_does_not_depend_on_idle_dedicated_gpus(pods_of):
    """The sibling's one GPU puts the department over its quota, so KAI goes by fair shares."""
    owner, sibling, stranger = map(pods_of, ("owner", "sibling", "stranger"))
    sibling.run(1)
    # By itself, or a smaller pod could take its place beside the sibling's.
    stranger.run(7)
    stranger.run(4, 4)
    owner.run(8)
    assert stranger.gpus() in (7, 8)


@pytest.mark.real("kai")
def test_a_borrower_takes_nothing_from_a_guarantee_and_shares_the_rest(pods_of):
    owner, sibling, stranger = map(pods_of, ("owner", "sibling", "stranger"))
    owner.run(8)
    sibling.run(*[1] * 8)
    for number in range(8):
        stranger.submit(f"job-{number}", 1)
    # Each department gets its guarantee, and half of the 6 GPUs that are nobody's.
    eventually(lambda: (owner.gpus(), sibling.gpus(), stranger.gpus()) == (8, 3, 5))


def on(node):
    return {"nodeSelector": {"kubernetes.io/hostname": node}}


def scatter(kube, pods):
    """Run one GPU on each node of the pool, in pods that could as well run on one node. Return their UIDs."""
    placed = []
    for closed in ("gpu-02", "gpu-01"):
        edit(kube, NODE, closed, {"spec": {"unschedulable": True}})
        try:
            # The scheduler has seen the cordon once it turns a pod away for it.
            pods.submit("sentry", 1, **on(closed))
            pods.why_waiting("sentry")
            pods.delete("sentry")
            placed += pods.run(1)
        finally:
            edit(kube, NODE, closed, {"spec": {"unschedulable": None}})
    pods.submit("sentry", 1, **on("gpu-01"))
    pods.running("sentry")
    pods.delete("sentry")
    assert {pod["spec"]["nodeName"] for pod in placed} == {"gpu-01", "gpu-02"}
    return {pod["metadata"]["uid"] for pod in placed}


def survivors(pods):
    return {pod["metadata"]["uid"] for pod in pods.all() if "deletionTimestamp" not in pod["metadata"]}


@pytest.mark.real("kai")
@pytest.mark.parametrize("priority", ["train", "inference"])
def test_work_inside_its_guarantee_is_not_deleted_to_make_room(kube, pods_of, priority):
    owner, stranger = pods_of("owner"), pods_of("stranger")
    before = scatter(kube, stranger)
    owner.submit("whole-node", 8, labels={"priorityClassName": priority})
    assert owner.why_waiting("whole-node")
    assert survivors(stranger) == before


@pytest.mark.real("kai")
def test_with_kais_own_defaults_it_would_be(lab, kube, modules, pods_of):
    kai, flags = Role(lab, modules, "kai_scheduler"), {"max-consolidation-preemptees": "16"}
    kai.run(**KAI_OF_THE_LAB, values={"scheduler": {"args": flags}})
    try:
        owner, stranger = pods_of("owner"), pods_of("stranger")
        before = scatter(kube, stranger)
        owner.run(8)
        assert len(before - survivors(stranger)) == 1
    finally:
        kai.run(**KAI_OF_THE_LAB)


@pytest.mark.real("kai")
def test_a_tenant_that_has_borrowed_loses_its_jobs_before_its_services(pods_of):
    owner, stranger = pods_of("owner"), pods_of("stranger")
    owner.run(6, **on("gpu-01"))
    stranger.run(*[2] * 4, **on("gpu-02"))
    [served] = stranger.run(2, labels={"priorityClassName": "inference", "kai.scheduler/preemptibility": "preemptible"})
    owner.run(2)
    assert stranger.gpus() == 8
    assert served["metadata"]["uid"] in survivors(stranger)


@pytest.mark.real("kai")
def test_across_departments_kai_weighs_only_the_departments(pods_of, tenants):
    """Pins a limit that the manual names: a borrower exposes the preemptible pods of its own department."""
    tenants.onboard("neighbour", department="media")
    owner, stranger, neighbour = map(pods_of, ("owner", "stranger", "neighbour"))
    stranger.run(1, **on("gpu-01"))
    stranger.run(1, labels={"priorityClassName": "inference"}, **on("gpu-02"))
    neighbour.run(7, **on("gpu-02"))
    owner.run(8)
    assert stranger.gpus() == 1


def test_the_policy_on_borrowing_is_audited_and_put_back(kube, site):
    binding, policy = mutating_kinds(kube).binding, "borrowing.gpufleet.io"
    kube.delete(binding, kube.get(binding, policy))
    try:
        [finding] = check_policy(kube, Ledger(kube, Run()).claims())
        assert finding.evidence == f"{binding.name} {policy} is missing."
    finally:
        repaired = site.onboard("sibling", **TENANTS["sibling"])
    assert subjects(repaired) == [f"{binding.name} {policy}"]


def test_a_spark_job_stays_under_the_cap_when_its_last_joiner_goes(pods_of):
    owner = pods_of("owner")
    owner.run(8, labels=SPARK, container=CPU)
    owner.run(1, labels=SPARK, container=CPU)
    owner.delete("job-1")
    owner.submit("more", 4)
    assert owner.why_waiting("more") == "OverLimit"


def test_a_spark_joiner_cannot_hide_its_group_in_a_node_pool(pods_of):
    with pytest.raises(ApiError, match="was not given node pool nowhere"):
        pods_of("owner").submit("joiner", 1, labels=SPARK | {"kai.scheduler/node-pool": "nowhere"}, container=CPU)


@pytest.mark.real("kai")
def test_borrowed_parts_of_every_gpu_and_the_largest_cpu_pods_do_not_block_a_guarantee(pods_of):
    owner, stranger = pods_of("owner"), pods_of("stranger")
    for node in ("gpu-01", "gpu-02"):
        there = {"nodeSelector": {"kubernetes.io/hostname": node}}
        owner.share(f"slivers-{node}", {"gpu-fraction": "0.6", "gpu-fraction-num-devices": "8"}, **there)
        largest = {"resources": {"requests": {"cpu": "8", "memory": "32Gi"}}}
        owner.submit(f"cpu-{node}", container=largest, schedulerName="default-scheduler", **there)
    for pod in owner.all():
        owner.running(name_of(pod))
    assert stranger.run(2, container=CPU)


def test_a_dedicated_tenant_shares_a_gpu_of_its_own_nodes_and_onboarding_leaves_its_reservation(
    kube, site, audit, pods_of
):
    vault = pods_of("vault")
    own = {"key": "gpufleet.io/tenant", "value": "vault", "effect": "NoSchedule"}
    vault.share("half", {"gpu-fraction": "0.5"}, nodeSelector={own["key"]: "vault"}, tolerations=[own])
    node = vault.running("half")["spec"]["nodeName"]
    assert node in TENANTS["vault"]["nodes"]

    # The stand-in makes no reservation pod. Like KAI's, this one is bound directly and has no toleration.
    home = contextlib.nullcontext() if kube.get(NAMESPACE, RESERVATIONS) else scratch_namespace(kube, RESERVATIONS)
    spec = {"nodeName": node, "containers": [{"name": "hold", "image": "example.invalid/hold:1"}]}
    with home, existing(kube, POD, POD.new("held", RESERVATIONS, spec=spec)), audit.no_writes():
        for check_mode in (True, False):
            assert subjects(site.onboard("vault", check_mode=check_mode, **TENANTS["vault"])) == []


def test_three_teams_share_one_gpu(lone_gpu, tenants, pods_of):
    teams = []
    for team in TEAMS:
        tenants.onboard(team, department="tutorial", gpus=0.33, gpu_limit=1)
        teams.append(pods_of(team))
        teams[-1].share("third", {"gpu-fraction": "0.33"}, nodeSelector=lone_gpu)
    assert len({labels_of(team.running("third"))["runai-gpu-group"] for team in teams}) == 1
    teams[0].share("more", {"gpu-fraction": "0.33"}, nodeSelector=lone_gpu)
    assert teams[0].why_waiting("more") == "PodSchedulingErrors"


@pytest.mark.real("kai")
def test_three_teams_get_the_same_device_from_inside_their_own_clusters(kube, lone_gpu, tenants):
    devices = []
    for team in TEAMS:
        tenants.onboard(team, started=True, department="tutorial", gpus=0.33, gpu_limit=1)
        body = gpu_pod(team, annotations={"gpu-fraction": "0.33"}, nodeSelector=lone_gpu)
        del body["spec"]["containers"][0]["resources"]
        with tenants.inside(team) as inside:
            eventually(lambda: inside.get(SERVICE_ACCOUNT, "default", "default"))
            inside.create(POD, body)
            running(inside, "train", "default")
        maps = [dig(each, "data", {}) for each in kube.find(CONFIG_MAP, f"tenant-{team}")]
        devices += [(each["NVIDIA_VISIBLE_DEVICES"], each["GPU_PORTION"]) for each in maps if "GPU_PORTION" in each]
    [reservation] = kube.find(POD, RESERVATIONS)
    device = annotations_of(reservation)["run.ai/reserve_for_gpu_index"]
    assert devices == [(f"k8s.device-plugin.nvidia.com/gpu={device}", "0.33")] * 3


def test_the_shared_departments_divide_only_the_pool(kube, modules, site, audit, name):
    def tree():
        parents = {
            each: dig(kube.get(QUEUE, each), "spec.parentQueue") for each in ("text", "media", "dedicated-tenants")
        }
        return dig(kube.get(QUEUE, POOL_QUEUE), "spec.resources.gpu"), [each for each in parents if parents[each]]

    def findings():
        return " ".join(each.evidence for each in check_departments(kube, Ledger(kube, Run()).claims()))

    def under(gpus):
        return {"quota": gpus, "limit": -1, "overQuotaWeight": 0}, ["text", "media"]

    site.onboard("sibling", **TENANTS["sibling"])
    assert tree() == under(16)
    with audit.no_writes():
        assert not site.onboard("sibling", **TENANTS["sibling"])["changed"]

    edit(kube, QUEUE, "media", {"spec": {"parentQueue": None}})
    modules.run("kai_queue", name=name, gpu={"quota": 2})
    try:
        assert "resources.gpu.quota is 16, not 14" in findings()
        assert f"departments under Queue {POOL_QUEUE}" in findings()
        site.onboard("sibling", **TENANTS["sibling"])
        assert tree() == under(14)
    finally:
        modules.run("kai_queue", name=name, state="absent")

    site.onboard("vault", nodes=TENANTS["vault"]["nodes"][1:])
    assert tree() == under(24)

    # With one shared department there is nothing to divide.
    with audit.no_writes():
        planned = site.onboard("stranger", check_mode=True, department="text", gpus=2)
    assert subjects(site.onboard("stranger", department="text", gpus=2)) == subjects(planned)
    assert tree() == (None, [])
    with audit.no_writes():
        planned = site.onboard("stranger", check_mode=True, **TENANTS["stranger"])
    assert subjects(site.onboard("stranger", **TENANTS["stranger"])) == subjects(planned)
    assert tree() == under(24)

    site.offboard("vault")
    assert tree() == (None, [])
