"""The gangs that a tenant's own API makes of its workloads.

Jobs have their real controller. The other kinds have only CRDs, and the tests label pods as their controllers do.
"""

import contextlib

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, merge, nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import Kind
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import annotations_of, labels_of, name_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import POD_GROUP
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.apps.policy_objects import kinds_of, objects_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.gangs.layer import refusing_policy
from tests.support.cluster import edit, existing, ready_for_pods, running, subjects
from tests.support.gangs import GANG, ONE_RACK, RACKS, RATHER_ONE_RACK, SIZE, member, racks
from tests.support.running import eventually
from tests.support.workloads import admitted, group_of, plain_gpu_pod

pytestmark = pytest.mark.slow

NAME = "trainers"
SPEC = {"started": True, "gpu_limit": 32}
PER, MIN_MEMBER = "gpufleet.io/gang-per", "kai.scheduler/batch-min-member"
JS, LWS = "jobset.sigs.k8s.io/", "leaderworkerset.sigs.k8s.io/"
JOB = Kind("batch/v1", "Job", "jobs")
JOB_SET = Kind("jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets")
TORCH = Kind("kubeflow.org/v1", "PyTorchJob", "pytorchjobs")
LEADER_SET = Kind("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "leaderworkersets")
KINDS = {kind.name: kind for kind in (JOB, JOB_SET, TORCH, LEADER_SET)}
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", namespaced=False)
WORDING = "the policy that makes gangs of workloads"
LASTING = {"lab.gpufleet.io/start-seconds": "9999"}


def template(gpus=1, notes=None):
    spec = plain_gpu_pod(count=gpus, restartPolicy="Never")["spec"]
    return {"spec": spec, **({"metadata": {"annotations": notes}} if notes else {})}


def workload(kind, notes, spec, name="ddp"):
    return kind.new(name, "default", metadata={"annotations": notes or {}}, spec=spec)


def job(notes=None, pods=4, gpus=1, own=None, name="ddp"):
    return workload(JOB, notes, {"parallelism": pods, "completions": pods, "template": template(gpus, own)}, name)


def part(name, gpus=1, notes=None, own=None, **fields):
    spec = {"template": template(gpus, own), **fields.pop("spec", {})}
    return {"name": name, "template": {"metadata": {"annotations": notes or {}}, "spec": spec}, **fields}


def job_set(notes=None, *, gpus=1, workers=None, **spec):
    """A driver without a GPU, and two Jobs of three workers."""
    parts = [part("driver", 0), part("workers", gpus, replicas=2, **{"spec": {"parallelism": 3}, **(workers or {})})]
    return workload(JOB_SET, notes, {"replicatedJobs": parts, **spec})


def torch(notes=None, *, gpus=1, own=None, **spec):
    roles = {"Master": {"template": template(0)}, "Worker": {"replicas": 3, "template": template(gpus, own)}}
    return workload(TORCH, notes, {"pytorchReplicaSpecs": roles, **spec})


def leader_set(notes=None, *, gpus=1, size=4, leader=True, **spec):
    group = {"size": size, "workerTemplate": template(gpus), **({"leaderTemplate": template(0)} if leader else {})}
    return workload(LEADER_SET, notes, {"replicas": 2, "leaderWorkerTemplate": group, **spec})


def templates(body):
    spec = body["spec"]
    found = [spec.get("template"), *(each["template"]["spec"]["template"] for each in spec.get("replicatedJobs", []))]
    found += [role["template"] for role in spec.get("pytorchReplicaSpecs", {}).values()]
    found += [dig(spec, f"leaderWorkerTemplate.{each}Template") for each in ("leader", "worker")]
    return [each for each in found if each]


def notes_of(body, *keys):
    """For each pod template, the annotation of one key, or those of several that it has."""
    found = [annotations_of(each) for each in templates(body)]
    return [{key: each[key] for key in keys if key in each} if keys[1:] else each.get(keys[0]) for each in found]


def stored(inside, body):
    return inside.request("POST", KINDS[body["kind"]].path("default"), body, query={"dryRun": "All"})


def pod_from(pod_template, name, labels, notes=None):
    body = kinds.POD.new(name, "default", metadata={"labels": labels, "annotations": notes or {}})
    return merge(body, pod_template)


@pytest.fixture(scope="module")
def site(module_tenants):
    module_tenants.onboard(NAME, **SPEC)
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    with module_tenants.inside(NAME) as inside:
        ready_for_pods(inside, "default")
        for kind in (JOB_SET, TORCH, LEADER_SET):
            group, version = kind.api_version.split("/")
            versions = [{"name": version, "served": True, "storage": True, "schema": schema}]
            names = {"kind": kind.name, "plural": kind.plural}
            spec = {"group": group, "scope": "Namespaced", "names": names, "versions": versions}
            inside.create(CRD, CRD.new(f"{kind.plural}.{group}", spec=spec))

        def is_known(body):
            with contextlib.suppress(ApiError):
                return all(notes_of(stored(inside, body), GANG))

        eventually(lambda: all(map(is_known, (job_set(), torch(), leader_set()))))
    return module_tenants


@pytest.fixture
def inside(kube, site):
    with site.inside(NAME) as client:
        yield client
    with site.inside(NAME) as client:
        for kind in (*KINDS.values(), kinds.POD):
            client.request("DELETE", kind.path("default"), query={"propagationPolicy": "Background"})
    eventually(lambda: not kube.find(kinds.POD, f"tenant-{NAME}", labels="spark-app-name"))


IN_ORDER = {"startupPolicy": {"startupPolicyOrder": "InOrder"}}
BY_HAND = {GANG: "mine", SIZE: "3"}
SIZES = {
    "a plain Job": (job(), [None]),
    "a Job with KAI's annotation": (job({MIN_MEMBER: "3"}), ["3"]),
    "the same without a GPU": (job({MIN_MEMBER: "3"}, gpus=0), ["3"]),
    "a Job that needs one pod": (job({MIN_MEMBER: "1"}), [None]),
    "a Job with a size for the host to refuse": (job({MIN_MEMBER: "four"}), ["four"]),
    "a Job with our annotations on itself": (job(BY_HAND), ["3"]),
    "a Job whose template says it": (job({MIN_MEMBER: "4"}, own=BY_HAND), ["3"]),
    "a JobSet": (job_set(), ["7", "7"]),
    "a JobSet without a GPU": (job_set(gpus=0), [None, None]),
    "a JobSet with few completions": (job_set(workers={"spec": {"parallelism": 3, "completions": 2}}), ["5", "5"]),
    "a JobSet in order": (job_set(**IN_ORDER), [None, "6"]),
    "a JobSet with a dependency": (
        job_set(workers={"dependsOn": [{"name": "driver", "status": "Ready"}]}),
        [None, "6"],
    ),
    "a JobSet that needs one part": (job_set({MIN_MEMBER: "1"}), [None, "6"]),
    "a JobSet whose Jobs need two pods": (job_set(workers={"notes": {MIN_MEMBER: "2"}}), [None, "2"]),
    "a JobSet whose Jobs each want a rack": (job_set(workers={"notes": ONE_RACK}), [None, "3"]),
    "an exclusive JobSet": (job_set({f"alpha.{JS}exclusive-topology": "rack"}), [None, None]),
    "a PyTorchJob": (torch(), ["4", "4"]),
    "a PyTorchJob without a GPU": (torch(gpus=0), [None, None]),
    "an elastic PyTorchJob": (torch(elasticPolicy={"minReplicas": 2, "maxReplicas": 8}), ["2", "2"]),
    "a PyTorchJob with a minimum": (torch(runPolicy={"schedulingPolicy": {"minAvailable": 3}}), ["3", "3"]),
    "a PyTorchJob that opts out": (torch({SIZE: "1"}), [None, None]),
    "a PyTorchJob whose template opts out": (torch(own={SIZE: "1"}), [None, "1"]),
    "a PyTorchJob whose template says it": (torch(own=BY_HAND), [None, "3"]),
    "a LeaderWorkerSet": (leader_set(), ["4", "4"]),
    "a LeaderWorkerSet with one template": (leader_set(leader=False), ["4"]),
    "a LeaderWorkerSet without a GPU": (leader_set(gpus=0), [None, None]),
    "a LeaderWorkerSet of single pods": (leader_set(size=1), [None, None]),
    "a LeaderWorkerSet that waits for its leader": (leader_set(startupPolicy="LeaderReady"), ["3", "3"]),
    "an exclusive LeaderWorkerSet": (leader_set({f"{LWS}exclusive-topology": "rack"}), ["3", "3"]),
}


def test_each_workload_gets_the_size_that_can_start_together(inside):
    found = {case: notes_of(stored(inside, body), SIZE) for case, (body, _) in SIZES.items()}
    assert found == {case: sizes for case, (_, sizes) in SIZES.items()}


def test_a_workloads_placement_reaches_its_gang(inside):
    keys = {*ONE_RACK, *RATHER_ONE_RACK}
    bodies = [job({MIN_MEMBER: "4", **ONE_RACK}), job(ONE_RACK, own=BY_HAND)]
    for body in (*bodies, job_set(ONE_RACK), torch(ONE_RACK), leader_set(ONE_RACK)):
        assert notes_of(stored(inside, body), *keys) == [ONE_RACK] * len(templates(body))
    each_job = job_set(RATHER_ONE_RACK, workers={"notes": ONE_RACK})
    assert notes_of(stored(inside, each_job), *keys) == [{}, ONE_RACK]


def test_only_a_job_that_holds_its_whole_gang_keeps_it_to_itself(inside):
    assert notes_of(stored(inside, job(pods=3, own=BY_HAND)), PER) == ["batch.kubernetes.io/controller-uid"]
    assert notes_of(stored(inside, job(pods=2, own=BY_HAND)), PER) == [None]


@pytest.mark.parametrize(
    "body", [job_set(ONE_RACK), torch(ONE_RACK), leader_set(ONE_RACK)], ids=lambda each: each["kind"]
)
def test_a_manifest_that_is_applied_again_changes_nothing(inside, body):
    kind = KINDS[body["kind"]]
    live = inside.create(kind, body)
    assert inside.replace(kind, {**body, "metadata": live["metadata"]})["spec"] == live["spec"]


def test_an_update_resizes_a_gang_only_where_its_pods_are_replaced(inside):
    def updated(kind, path, value):
        edit(inside, kind, "ddp", nest({path: value}), "default")
        return inside.get(kind, "ddp", "default")

    inside.create(TORCH, torch())
    assert notes_of(updated(TORCH, "spec.pytorchReplicaSpecs.Worker.replicas", 5), SIZE) == ["4", "4"]
    updated(TORCH, "spec.runPolicy.suspend", True)
    assert notes_of(updated(TORCH, "spec.runPolicy.suspend", False), SIZE) == ["6", "6"]

    inside.create(LEADER_SET, leader_set(ONE_RACK))
    assert notes_of(updated(LEADER_SET, "spec.leaderWorkerTemplate.size", 2), SIZE) == ["2", "2"]
    assert notes_of(updated(LEADER_SET, "metadata.annotations", None), *ONE_RACK) == [{}, {}]
    assert notes_of(updated(LEADER_SET, "spec.leaderWorkerTemplate.size", 1), GANG, SIZE, PER) == [{}, {}]


def test_a_leader_that_must_be_ready_first_starts_alone(inside):
    def sizes(**spec):
        [shared] = templates(stored(inside, leader_set(leader=False, **spec)))
        pods = [pod_from(shared, "a", labels, {f"{LWS}size": "4"}) for labels in ({f"{LWS}worker-index": "0"}, {})]
        return [annotations_of(admitted(inside, each))[SIZE] for each in pods]

    assert sizes() == ["4", "4"]
    assert sizes(startupPolicy="LeaderReady") == ["1", "3"]


def test_the_pods_of_each_run_and_group_start_as_a_gang_of_their_own(kube, inside):
    def torch_job(name):
        return {"training.kubeflow.org/job-name": name}

    def attempt(number):
        return {f"{JS}jobset-name": "ddp", f"{JS}jobset-uid": "1", f"{JS}restart-attempt": number}

    def group(key):
        return {f"{LWS}group-key": key, f"{LWS}template-revision-hash": "1"}

    small_set = workload(JOB_SET, {}, {"replicatedJobs": [part("driver", 0), part("worker")]})
    small_torch = merge(torch(), nest({"spec.pytorchReplicaSpecs.Worker.replicas": 1}))
    gangs = []
    for body, labels_for in ((small_set, attempt), (small_torch, torch_job), (leader_set(size=2), group)):
        for run in "01":
            names = [f"{body['kind'].lower()}-{run}-{role}" for role in ("cpu", "gpu")]
            for name, each in zip(names, templates(stored(inside, body)), strict=True):
                inside.create(kinds.POD, pod_from(each, name, labels_for(run)))
            gangs.append(names)
    for name in (name for names in gangs for name in names):
        running(inside, name, "default")
    groups = [each for each in kube.find(POD_GROUP, f"tenant-{NAME}") if each["spec"]["minMember"] == 2]
    owners = [sorted(each["name"].split("-x-")[0] for each in group["metadata"]["ownerReferences"]) for group in groups]
    assert sorted(owners) == sorted(gangs)


def pods_of(inside, name, count):
    """A Job's pods, once KAI has grouped them all."""

    def grouped():
        found = inside.find(kinds.POD, "default", labels=f"job-name={name}")
        return found if sum("pod-group-name" in annotations_of(each) for each in found) == count else None

    return eventually(grouped)


def test_a_job_of_five_nodes_under_a_cap_of_four_holds_none_and_a_smaller_one_gets_one_rack(kube, inside):
    with racks(kube):
        inside.create(JOB, job({MIN_MEMBER: "5"}, 5, 8, LASTING, "large"))
        assert group_of(kube, NAME, pods_of(inside, "large", 5)[0])["minMember"] == 5
        inside.create(JOB, job({MIN_MEMBER: "3", **ONE_RACK}, 3, 8, LASTING, "small"))

        def nodes(name, count):
            return [each["spec"]["nodeName"] for each in pods_of(inside, name, count) if "nodeName" in each["spec"]]

        eventually(lambda: len(nodes("small", 3)) == 3)
        assert len({RACKS[node] for node in nodes("small", 3)}) == 1
        assert nodes("large", 5) == []


def test_a_job_runs_as_a_gang_again_while_its_forerunners_pods_remain(inside):
    groups = set()
    for name in ("monday", "tuesday"):
        inside.create(JOB, job(pods=3, own=BY_HAND, name=name))
        eventually(lambda name=name: dig(inside.get(JOB, name, "default"), "status.succeeded") == 3)
        groups |= {annotations_of(each)["pod-group-name"] for each in pods_of(inside, name, 3)}
    assert len(groups) == 2


@pytest.mark.real("vcluster")
def test_a_member_that_disagrees_shows_the_reason_in_the_tenants_cluster(inside):
    inside.create(kinds.POD, member("first"))
    eventually(lambda: "pod-group-name" in annotations_of(inside.get(kinds.POD, "first", "default")))
    inside.create(kinds.POD, member("odd", priorityClassName="build-preemptible"))

    def warnings():
        return " ".join(
            each["message"] for each in inside.find(kinds.EVENT, "default", fields="involvedObject.name=odd")
        )

    eventually(lambda: "a gang has one priority" in warnings())


def test_the_policy_is_planned_for_a_new_tenant_and_put_back_once(site, audit, inside):
    with audit.no_writes():
        planned = site.onboard("newcomer", check_mode=True, **SPEC)
    assert any(WORDING in subject for subject in subjects(planned))
    policy = kinds_of(inside, mutates=True)[0]
    inside.delete(policy, inside.get(policy, "gangs.gpufleet.io"))
    assert [WORDING in subject for subject in subjects(site.onboard(NAME, **SPEC))] == [True]
    assert notes_of(stored(inside, job({MIN_MEMBER: "3"})), SIZE) == ["3"]
    assert not site.onboard(NAME, **SPEC)["changed"]


def test_a_cluster_that_cannot_mutate_refuses_a_job_that_would_start_in_part(kube):
    """The host's API server stands for such a cluster's, since it makes no gang of a Job either."""

    def refusal(body):
        try:
            stored(kube, body)
        except ApiError as error:
            return str(error)
        return ""

    policy, binding = objects_of(refusing_policy(), kinds_of(kube, mutates=False))
    with existing(kube, *policy), existing(kube, *binding):
        assert f"annotate the pod template with {GANG}" in eventually(lambda: refusal(job({MIN_MEMBER: "3"})))
        assert [refusal(job()), refusal(job({MIN_MEMBER: "3"}, own=BY_HAND))] == ["", ""]


def test_a_gang_that_waited_through_a_pause_still_starts_together(kube, site, inside):
    for name in ("first", "second"):
        inside.create(kinds.POD, member(name, size=3))
        eventually(lambda name=name: "pod-group-name" in annotations_of(inside.get(kinds.POD, name, "default")))
    site.onboard(NAME, **SPEC, state="paused")
    site.onboard(NAME, **SPEC, state="present")
    with site.inside(NAME) as woken:

        def on_host():
            return kube.find(kinds.POD, f"tenant-{NAME}", labels="spark-app-name")

        eventually(lambda: sum("pod-group-name" in annotations_of(each) for each in on_host()) == 2)
        assert [name_of(each) for each in on_host() if "nodeName" in each["spec"]] == []
        woken.create(kinds.POD, member("third", size=3))
        for name in ("first", "second", "third"):
            running(woken, name, "default")
        assert len({labels_of(each)["spark-app-selector"] for each in on_host()}) == 1


@pytest.mark.soak
def test_a_dedicated_tenants_gang_starts_on_its_own_nodes_or_not_at_all(kube, tenants):
    nodes = ["gpu-07", "gpu-08"]

    def members(size):
        found = kube.find(kinds.POD, "tenant-owner", labels="spark-app-name")
        grouped = [each for each in found if "pod-group-name" in annotations_of(each)]
        return [dig(each, "spec.nodeName", "") for each in grouped if annotations_of(each)[SIZE] == str(size)]

    tenants.onboard("owner", started=True, nodes=nodes)
    with tenants.inside("owner") as inside:
        ready_for_pods(inside, "default")
        eventually(lambda: all(notes_of(stored(inside, job({MIN_MEMBER: "3"})), GANG)))
        inside.create(JOB, job({MIN_MEMBER: "3"}, pods=3, gpus=8, own=LASTING, name="large"))
        eventually(lambda: len(members(3)) == 3)
        inside.create(JOB, job({MIN_MEMBER: "2"}, pods=2, gpus=8, own=LASTING, name="fitting"))
        eventually(lambda: sorted(members(2)) == nodes)
        assert members(3) == [""] * 3
