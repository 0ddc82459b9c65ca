"""Gangs on the host: what admission makes of their pods, and what KAI then does with the pool's 64 GPUs."""

import contextlib
import random

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, merge
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.gangs import gang_evasions
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.shares import check_policy
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.client import Kube
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import NAMESPACE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.mutating import mutating_kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import labels_of, name_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.ledger import Ledger
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import POD_GROUP
from tests.support.cluster import edit, gpu_pod, subjects
from tests.support.gangs import GANG, ONE_RACK, RACK, RACKS, RATHER_ONE_RACK, SIZE, Gangs, member, racks
from tests.support.running import eventually
from tests.support.syncer import syncer_of

LONGEST = "r" * 52
TENANTS = {"capped": {"gpus": 32, "gpu_limit": 32}, "left": {}, LONGEST: {}}
POLICY = "gangs.gpufleet.io"
SELECTOR = "spark-app-selector"
CANNOT = "cannot start a gang's pods together"


@pytest.fixture(scope="module")
def site(lab, module_tenants):
    with contextlib.ExitStack() as exits:
        syncers = {}
        for name, variables in TENANTS.items():
            module_tenants.onboard(name, **variables)
            syncers[name] = exits.enter_context(contextlib.contextmanager(syncer_of)(lab, name))
        eventually(lambda: is_admitted(syncers["left"], member()))
        yield syncers


@pytest.fixture
def gangs_of(kube, site):
    with contextlib.ExitStack() as exits:

        def of(tenant):
            gangs = Gangs(kube, site[tenant])
            exits.callback(gangs.clear)
            return gangs

        yield of


@pytest.fixture(scope="module")
def topology(kube, site):
    with racks(kube):
        yield


def is_admitted(syncer, body):
    with contextlib.suppress(ApiError):
        return syncer.try_create(body)


def group_name(syncer, *arguments, **options):
    return labels_of(syncer.try_create(member("probe", *arguments, **options)))[SELECTOR]


def test_a_gang_of_five_nodes_under_a_cap_of_four_holds_none(gangs_of):
    capped = gangs_of("capped")
    assert capped.why_waiting(capped.submit("large", 5, 8)) == "OverLimit"
    assert len(set(capped.running(capped.submit("fitting", 4, 8)))) == 4


def test_two_tenants_gangs_that_each_need_most_of_the_pool_run_one_after_the_other(gangs_of):
    """Their pods arrive in turns, under one name."""
    both = [gangs_of("left"), gangs_of(LONGEST)]
    names = [f"ddp-{number}" for number in range(5)]
    for name in names:
        for gangs in both:
            gangs.add(name, "ddp", 5, 8)
    [first] = eventually(lambda: [gangs for gangs in both if gangs.nodes(names)])
    [second] = [gangs for gangs in both if gangs is not first]
    first.running(names)
    assert second.why_waiting(names) == "PodSchedulingErrors"
    assert [gangs.group("ddp-0")["spec"]["queue"] for gangs in both] == ["left", LONGEST]
    first.finish(*names)
    second.running(names)


def test_a_gang_is_reclaimed_as_a_whole(gangs_of):
    """One of its nodes would be enough."""
    left, capped = gangs_of("left"), gangs_of("capped")
    left.running(left.submit("borrower", 5, 8))
    capped.running(capped.submit("owner", 4, 8))
    eventually(lambda: not left.pods())


def test_no_member_starts_before_the_last_and_one_without_a_gpu_counts(gangs_of):
    left = gangs_of("left")
    workers = [left.add(name, "job", 3, 8) for name in ("worker-0", "worker-1")]
    left.let_kai_look(*workers)
    assert left.nodes(workers) == []
    left.running([*workers, left.add("master", "job", 3, 0)])


def test_many_members_join_at_once(gangs_of):
    left = gangs_of("left")
    names = left.submit("wide", 24, 2)
    left.running(names)
    group = left.group(names[0])
    assert group["spec"]["minMember"] == 24
    assert {owner["name"] for owner in group["metadata"]["ownerReferences"]} == set(names)


def test_a_join_is_added_to_the_stored_group_whoever_writes_it_and_however_stale(kube, gangs_of):
    """So KAI may run in any namespace, and members that join at once do not conflict."""
    left = gangs_of("left")
    stale = left.group(left.add("first", size=3))
    left.group(left.add("second", size=3))
    joiner = {"apiVersion": "v1", "kind": "Pod", "name": "third", "uid": "3"}
    write = merge(stale, {"metadata": {"ownerReferences": [joiner]}, "spec": {"minMember": 1}})
    stored = kube.request("PUT", POD_GROUP.path(left.namespace, name_of(stale)), write, query={"dryRun": "All"})
    owners = [owner["name"] for owner in stored["metadata"]["ownerReferences"]]
    assert (stored["spec"]["minMember"], owners) == (3, ["first", "second", "third"])


def test_the_last_member_is_still_counted_whichever_others_have_ended(kube, gangs_of):
    capped = gangs_of("capped")
    names = [capped.add(f"ddp-{number}", "ddp", 4, 8) for number in range(4)]
    capped.running(names)
    capped.finish("ddp-1")
    capped.delete("ddp-0", "ddp-3")
    eventually(lambda: len(capped.group("ddp-2")["metadata"]["ownerReferences"]) == 2)
    assert capped.why_waiting(capped.submit("next", 4, 8)) == "OverLimit"
    capped.running(["ddp-2"])
    assert "would count against no queue" in capped.syncer.denial(kube.delete, POD_GROUP, capped.group("ddp-2"))


def test_a_lost_member_is_replaced_while_the_others_run(gangs_of):
    left = gangs_of("left")
    names = left.submit("ddp", 3, 8)
    left.running(names)
    left.delete(names[0])
    left.running([*names[1:], left.add("spare", "ddp", 3, 8)])


def test_a_replacement_waits_once_another_member_has_ended(gangs_of):
    """KAI counts only live pods towards the size, as docs/quotas.md warns."""
    left = gangs_of("left")
    names = left.submit("ddp", 3, 8)
    left.running(names)
    left.finish(names[0])
    left.delete(names[1])
    left.let_kai_look(left.add("spare", "ddp", 3, 8))
    assert left.nodes(["spare"]) == []


def test_a_name_is_used_again_while_the_earlier_pods_remain(gangs_of):
    left = gangs_of("left")
    first = left.submit("first", 2, 1, gang="nightly")
    left.running(first)
    left.finish(*first)
    early = left.add("second-0", "nightly", 2)
    left.let_kai_look(early)
    assert left.nodes([early]) == []
    left.running([early, left.add("second-1", "nightly", 2)])

    larger = [left.add(f"third-{number}", "nightly", 3) for number in range(2)]
    left.let_kai_look(*larger)
    assert left.nodes(larger) == []
    left.running([*larger, left.add("third-2", "nightly", 3)])


@pytest.mark.parametrize(
    ("other", "advice"),
    [
        ({"labels": {"priorityClassName": "inference"}}, "a gang has one priority"),
        ({"labels": {"kai.scheduler/preemptibility": "non-preemptible"}}, "a gang has one priority"),
        ({"annotations": RATHER_ONE_RACK}, "a gang has one placement"),
    ],
    ids=["class", "preemptibility", "placement"],
)
def test_a_member_that_disagrees_is_left_out_with_the_reason(gangs_of, name, other, advice):
    left = gangs_of("left")
    terms = left.group(left.add("first", annotations=ONE_RACK))["spec"]
    assert advice in left.why_left_out(left.add(name, **other))
    assert (left.group("first")["spec"], left.nodes(["first", name])) == (terms, [])


def test_a_name_takes_a_new_priority_once_the_earlier_pods_are_gone(gangs_of):
    capped = gangs_of("capped")
    first = capped.submit("first", 2, 1, gang="ddp")
    capped.running(first)
    capped.delete(*first)
    second = capped.submit("second", 2, 1, gang="ddp", labels={"priorityClassName": "build"})
    capped.running(second)
    assert capped.group(second[0])["spec"]["priorityClassName"] == "build"


def test_a_gang_that_requires_one_rack_gets_one_or_waits(gangs_of, topology):
    left = gangs_of("left")
    assert left.why_waiting(left.submit("large", 4, 8, annotations=ONE_RACK)) == "PodSchedulingErrors"
    # One member's annotations are enough, wherever it comes in the order.
    names = [left.add(f"ddp-{n}", "ddp", 3, 8, annotations=ONE_RACK if n == 1 else {}) for n in range(3)]
    [rack] = {RACKS[node] for node in left.running(names)}
    left.delete("ddp-1")
    assert [RACKS[node] for node in left.running([left.add("spare", "ddp", 3, 8)])] == [rack]


def test_a_gang_that_prefers_one_rack_gets_one_or_spreads(gangs_of, topology):
    left = gangs_of("left")
    assert len({RACKS[node] for node in left.running(left.submit("small", 3, 8, annotations=RATHER_ONE_RACK))}) == 1
    assert len({RACKS[node] for node in left.running(left.submit("large", 4, 8, annotations=RATHER_ONE_RACK))}) == 2


def test_each_tenant_namespace_name_size_and_listed_label_has_a_group_of_its_own(site):
    left, per = site["left"], {"gpufleet.io/gang-per": "job, run"}
    shuffled = random.Random(18)
    names = [
        *(f"job-{number}" for number in range(30)),
        *("".join(shuffled.sample("abcdefgh", 8)) + "." + "x" * 244 for _ in range(10)),
        *("x" * 252 + last for last in "aAb"),
    ]
    groups = [
        *(group_name(left, name) for name in names),
        *(group_name(left, size=size) for size in (2, 3, 4096)),
        *(group_name(left, labels={"vcluster.loft.sh/namespace": each}) for each in ("one", "two")),
        *(group_name(left, annotations=per, labels=each) for each in ({"job": "a"}, {"job": "b"}, {"run": "a"})),
        group_name(site["capped"]),
        group_name(site[LONGEST]),
    ]
    assert len(set(groups)) == len(groups)
    assert group_name(left, labels={"job": "a"}) == group_name(left)


REFUSED = {
    "no size": (member(annotations={SIZE: None}), "a gang needs a size"),
    "no name": (member(gang=None), "a gang needs a name"),
    "a name with a space": (member(gang="my job"), "a gang needs a name"),
    "too long a name": (member(gang="x" * 254), "a gang needs a name"),
    **{f"size {size!r}": (member(size=size), "from 1 to 4096") for size in ("0", "-2", "two", "2.0", "2\n", "4097")},
    "labels": (gpu_pod("left", labels={GANG: "ddp", SIZE: "2"}), "move them to the pod's annotations"),
    "another scheduler": (member(gpus=0, schedulerName="volcano"), "only KAI starts a gang"),
    "another queue": (member(labels={"kai.scheduler/queue": "capped"}), "kai.scheduler/queue: left"),
    "a level without its topology": (
        member(annotations={"kai.scheduler/topology-required-placement": RACK}),
        "needs two annotations",
    ),
    "a topology without a level": (member(annotations={"kai.scheduler/topology": "racks"}), "needs two annotations"),
    "a Spark job's pod": (member(labels={SELECTOR: "spark-" + "0" * 32}), "remove that label"),
    "a start in the future": (
        member(annotations={"kai.scheduler/last-start-timestamp": "2999-01-01T00:00:00Z"}),
        "only KAI sets",
    ),
}


@pytest.mark.parametrize(("body", "advice"), REFUSED.values(), ids=REFUSED)
def test_a_faulty_member_is_refused_with_what_to_write(site, body, advice):
    assert advice in site["left"].denial(site["left"].try_create, body)


def test_the_audits_faulty_gangs_are_refused_by_the_rules_that_they_try(site):
    left, probes = site["left"], gang_evasions(gpu_pod("left"))
    assert "remove that label" in left.denial(left.try_create, probes.pop("another tenant's gang"))
    assert "a gang needs a size" in left.denial(left.try_create, probes.pop("a gang without a size"))
    assert probes == {}


def test_a_tenant_with_its_own_scheduler_is_told_that_the_annotations_do_nothing(kube, site):
    left = site["left"]
    edit(kube, NAMESPACE, left.namespace, {"metadata": {"annotations": {"gpufleet.io/scheduler": "own"}}})
    try:
        eventually(lambda: not is_admitted(left, member()))
        assert "own scheduler groups pods by their owner" in left.denial(left.try_create, member())
    finally:
        edit(kube, NAMESPACE, left.namespace, {"metadata": {"annotations": {"gpufleet.io/scheduler": None}}})
        eventually(lambda: is_admitted(left, member()))


def test_no_tenant_joins_anothers_group_or_writes_its_own(gangs_of):
    capped, left = gangs_of("capped"), gangs_of("left").syncer
    group = capped.group(capped.add("first"))
    labels = {"spark-app-name": "gang", SELECTOR: name_of(group)}
    assert "remove that label" in left.denial(left.try_create, member(labels=labels))
    assert "keep the ID" in left.denial(left.try_create, gpu_pod("left", labels=labels))
    assert "only KAI sets" in left.denial(left.try_create, member(annotations={"pod-group-name": name_of(group)}))

    own = capped.syncer
    assert "are fixed" in own.denial(own.try_patch, "first", {"metadata": {"labels": {SELECTOR: "capped.0"}}})
    started = {"annotations": {"kai.scheduler/last-start-timestamp": "2999-01-01T00:00:00Z"}}
    assert "only KAI sets" in own.denial(own.try_patch, "first", {"metadata": started})
    for syncer in (own, left):
        twin = POD_GROUP.new(name_of(group), syncer.namespace, spec={"minMember": 1, "queue": "left"})
        assert "cannot create" in syncer.denial(syncer.client.create, POD_GROUP, twin)
        assert "cannot patch" in syncer.denial(syncer.client.patch, POD_GROUP, group, {"spec": {"minMember": 1}})
        assert "cannot delete" in syncer.denial(syncer.client.delete, POD_GROUP, group)


def test_without_the_policy_a_gang_is_refused_until_onboarding_restores_it(kube, audit, module_tenants, gangs_of):
    left, binding = gangs_of("left"), mutating_kinds(kube).binding
    returning = labels_of(left.syncer.try_create(member()))
    kube.delete(binding, kube.get(binding, POLICY))
    try:
        eventually(lambda: not is_admitted(left.syncer, member()))
        assert CANNOT in left.syncer.denial(left.syncer.try_create, member())
        assert left.syncer.try_create(gpu_pod("left", annotations={GANG: "ddp", SIZE: "1"}))
        # With the labels that it had before a pause, a pod is admitted but gets no group.
        assert CANNOT in left.why_left_out(left.add("back", labels=returning, schedulerName="kai-scheduler"))
        [finding] = check_policy(kube, Ledger(kube, Run()).claims())
        assert finding.evidence == f"MutatingAdmissionPolicyBinding {POLICY} is missing."
        with audit.no_writes():
            planned = module_tenants.onboard("left", check_mode=True)
    finally:
        repaired = module_tenants.onboard("left")
    assert subjects(planned) == subjects(repaired) == [f"MutatingAdmissionPolicyBinding {POLICY}"]
    with audit.no_writes():
        assert module_tenants.onboard("left")["tenant"]["gangs"] is True
    eventually(lambda: is_admitted(left.syncer, member()))
    left.running(["back", left.add("other")])


def test_onboarding_says_that_a_host_without_the_api_does_no_gangs(module_tenants, site, monkeypatch):
    served = Kube.kind
    monkeypatch.setattr(Kube, "kind", lambda self, *kind: None if "Mutating" in kind[1] else served(self, *kind))
    result = module_tenants.onboard("left")
    assert (result["changed"], dig(result, "tenant.gangs")) == (False, False)
    assert any("cannot do gangs, and refuses their pods" in warning for warning in result["warnings"])
