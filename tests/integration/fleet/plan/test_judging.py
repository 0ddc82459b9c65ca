"""The chosen tenants are judged together, and one run achieves what the plan accepts."""

import random

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import labels_of, name_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.ledger import Ledger
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import QUEUE
from tests.support.cluster import edit
from tests.support.planning import Planner, of, verdicts

# Of 64 GPUs, 24 are on the dedicated nodes, and the other 40 are all guaranteed.
FLEET = {
    "ant": {"gpus": 30},
    "bee": {"gpus": 10},
    "cat": {"nodes": ["gpu-06", "gpu-07"]},
    "dog": {"nodes": ["gpu-08"]},
}
POLICY = "tenants.gpufleet.io"


@pytest.fixture(scope="module")
def planner(modules, module_tenants):
    return Planner(modules, module_tenants)


@pytest.fixture
def fleet(planner):
    assert planner.run(FLEET) == {}
    return planner


def claims(kube):
    return Ledger(kube, Run()).claims()


def owners(kube):
    nodes = kube.find(kinds.NODE, labels="gpufleet.io/tenant")
    return {name_of(node): labels_of(node)["gpufleet.io/tenant"] for node in nodes}


def test_what_does_not_fit_together_is_refused_in_the_plan(audit, planner):
    both = {"nodes": ["gpu-01"]}
    with audit.no_writes():
        gpus = planner.plan({"bee": {"gpus": 40}, "ant": {"gpus": 40}})
        node = planner.plan({"dog": both, "cat": both})
        overcommitted = planner.plan({"ant": {"gpus": 40}, "bee": {"gpus": 40, "overcommit": True}})
    assert verdicts(gpus) == {"ant": "create", "bee": "refused"}
    assert "tenant_gpus is 40, but only 24 of the 64 shared GPUs" in of(gpus, "bee").refusal
    assert of(gpus, "bee").refusal.endswith("That counts what this run gives to ant.")
    assert (gpus.before.free_gpus, gpus.after.free_gpus) == (64, 24)
    assert verdicts(node) == {"cat": "create", "dog": "refused"}
    assert "tenant_nodes has gpu-01, which tenant cat owns" in of(node, "dog").refusal
    # In a run it may come first, and the other would then be refused.
    assert verdicts(overcommitted) == {"ant": "refused", "bee": "create"}


def test_what_tenants_share_is_planned_once_and_as_the_run_leaves_it(fleet):
    plan = fleet.plan(FLEET | {"ant": {"gpus": 20}, "bee": {"gpus": 12}, "eel": {"gpus": 3}})
    [queue] = plan.shared_changes
    assert (queue.subject.name, dig(queue.before, "resources.gpu.quota")) == ("tenants", 40)
    assert dig(queue.after, "resources.gpu.quota") == 35
    assert [change.subject.name for change in of(plan, "bee").changes if change.subject.kind == "Queue"] == ["bee"]
    assert [of(plan, name).waits_for for name in ("ant", "bee", "eel")] == [[], ["ant"], ["ant"]]
    assert fleet.plan(FLEET | {"ant": {"gpus": 10}, "bee": {"gpus": 30}}).shared_changes == []


def test_a_tenant_keeps_what_it_holds_and_comes_before_a_new_one(fleet):
    plan = fleet.plan(
        {"a-new": {"gpus": 2}, "b-new": {"nodes": ["gpu-08"]}, **FLEET, "ant": {"gpus": 28}, "bee": {"gpus": 12}}
    )
    refused = [tenant.name for tenant in plan.tenants if tenant.refusal]
    assert (refused, verdicts(plan)["bee"], verdicts(plan)["dog"]) == (["a-new", "b-new"], "update", "unchanged")


def test_only_tenants_that_differ_get_a_task_and_shared_drift_gets_one(kube, fleet):
    assert fleet.turns(FLEET) == []
    edit(kube, QUEUE, "dog", {"spec": {"resources": {"gpu": {"quota": 1}}}})
    assert [turn["host"] for turn in fleet.turns(FLEET)] == ["dog"]
    assert fleet.run(FLEET) == {}
    edit(kube, kinds.BINDING, POLICY, {"spec": {"validationActions": ["Warn"]}})
    plan = fleet.plan(FLEET)
    assert ({*verdicts(plan).values()}, [each.subject.name for each in plan.shared_changes]) == (
        {"unchanged"},
        [POLICY],
    )
    assert [turn["host"] for turn in fleet.turns(FLEET)] == ["ant"]
    assert fleet.run(FLEET) == {}
    assert dig(kube.get(kinds.BINDING, POLICY), "spec.validationActions") == ["Deny"]


def test_work_that_is_no_change_still_gets_a_task(kube, fleet):
    assert [turn["host"] for turn in fleet.turns(FLEET | {"bee": {"gpus": 10, "wait": True}})] == ["bee"]
    lease = kinds.LEASE.new("namespace-tenant-cat", "gpufleet-system", spec={"leaseDurationSeconds": 1})
    kube.create(kinds.LEASE, lease)
    assert fleet.run(FLEET) == {}
    assert kube.get(kinds.LEASE, "namespace-tenant-cat", "gpufleet-system") is None


def test_a_tenant_with_a_partition_always_has_the_fabric_looked_at(modules, fleet):
    options = fleet.options({"elk": {"nodes": ["gpu-05"]}, "ant": {"gpus": 1}})
    fabric = options["tenants"][0]["fabric"] = {"backend": "ufm", "pkey_range": None}
    fleet.tenants.onboard("ant", gpus=1)
    own, result = fleet.tenants.options("elk", nodes=["gpu-05"]), {"pending": True, "resume": {}}
    try:
        while result["pending"]:
            result = modules.run("tenant", fabric=fabric, resume=result["resume"], **own)
        [turn] = modules.run("tenant_plan", **options)["turns"]
        assert (turn["host"], turn["wave"]) == ("elk", 1)
        [turn] = modules.run("tenant_plan", check_mode=True, **options)["turns"]
        assert (turn["differs"], turn["fabric"]["partition"]["nodes"]) == (False, ["gpu-05"])
    finally:
        own, result = fleet.tenants.options("elk", confirm_delete="elk"), {"pending": True, "resume": {}}
        while result["pending"]:
            result = modules.run("tenant", state="absent", fabric=fabric, resume=result["resume"], **own)


def test_the_plan_names_the_tenants_that_the_whole_inventory_lacks(fleet):
    some = {name: FLEET[name] for name in ("ant", "cat")}
    assert fleet.plan(some, is_whole=True, others=["dog"]).undeclared == ["bee"]
    assert fleet.plan(some).undeclared == []


def test_the_requests_of_an_idle_plan_do_not_grow_with_the_fleet(audit, fleet):
    def requests(names):
        with audit.requests() as made:
            assert fleet.turns({name: FLEET[name] for name in names}) == []
        return len(made)

    assert requests(["ant", "bee", "cat", "dog"]) == requests(["ant", "cat", "dog"])


def test_each_tenant_is_planned_on_the_host_that_it_names(lab, fleet, tmp_path):
    """Two kubeconfigs of one cluster are one host, and a host that cannot be used stops no other's tenants."""
    (tmp_path / "copy").write_text(lab.kubeconfig.read_text())
    plan = fleet.plan(
        {
            "ant": {"gpus": 10},
            "bee": {"gpus": 30, "host_kubeconfig": str(tmp_path / "copy")},
            "eel": {"host_kubeconfig": str(tmp_path / "missing")},
        }
    )
    assert (verdicts(plan), of(plan, "bee").waits_for) == (
        {"ant": "update", "bee": "update", "eel": "refused"},
        ["ant"],
    )


def test_a_giver_that_is_refused_keeps_all_and_its_takers_are_refused(audit, fleet):
    wrong = {"values": {"noSuchKey": True}}
    hosts = {
        "ant": {"gpus": 10, **wrong},
        "bee": {"gpus": 30},
        "cat": {"nodes": ["gpu-06", "gpu-08"], **wrong},
        "dog": {"nodes": ["gpu-07"]},
    }
    with audit.no_writes():
        failed = fleet.run(hosts)
    assert ["noSuchKey" in failed[name] for name in ("ant", "cat")] == [True, True]
    assert "tenant_gpus is 30, but only 10 of the 40" in failed["bee"]
    assert "tenant_nodes has gpu-07, which tenant cat owns" in failed["dog"]
    assert failed["dog"].endswith("Tenant cat would give it back, but is refused too.")


def test_a_taker_whose_giver_fails_in_the_run_says_so_and_writes_nothing(audit, modules, fleet):
    def attempt(name, variables, **turn):
        return modules.refusal("tenant", resume={"turn": turn}, **fleet.tenants.options(name, **variables))

    with audit.no_writes():
        late = attempt("bee", {"gpus": 30}, failed=["ant"])
        early = attempt("dog", {"nodes": ["gpu-07"]}, failed=["cat"], gives_back=True)
    assert "what ant would give back, which has failed in this run" in late
    assert "only 10 of the 40 shared GPUs" in late
    assert "what cat would give back" in early
    assert "keeps those that it has" in early


def test_a_node_is_exchanged_for_another_although_the_pool_has_none_to_spare(kube, fleet):
    assert "would leave 32 shared GPUs" in fleet.tenants.refusal("dog", nodes=["gpu-01"])
    assert fleet.run(FLEET | {"dog": {"nodes": ["gpu-01"]}}) == {}
    assert owners(kube) == {"gpu-01": "dog", "gpu-06": "cat", "gpu-07": "cat"}


def test_a_run_that_stops_in_a_swap_is_finished_by_the_next(kube, modules, fleet):
    swapped = FLEET | {"cat": {"nodes": ["gpu-06", "gpu-08"]}, "dog": {"nodes": ["gpu-07"]}}
    turn = {"gives_back": True, "to_hold": ["gpu-08"]}
    modules.run("tenant", resume={"turn": turn}, **fleet.tenants.options("dog", **swapped["dog"]))
    assert (claims(kube)["dog"].nodes, list(fleet.tenants.holds())) == ([], ["gpu-08"])
    assert fleet.run(swapped, order=lambda due: due[::-1]) == {}
    assert (owners(kube), fleet.tenants.holds()) == ({"gpu-06": "cat", "gpu-07": "dog", "gpu-08": "cat"}, {})


def test_an_untrusted_tenants_node_does_not_pass_uncleaned(kube, fleet):
    unset = {"cleaning_package": None}
    passing = FLEET | {"cat": {"nodes": ["gpu-06"], **unset}, "dog": {"nodes": ["gpu-07", "gpu-08"], **unset}}
    [(taker, refusal)] = fleet.run(passing).items()
    assert (taker, "is held (awaiting cleaning) since tenant cat gave it up" in refusal) == ("dog", True)
    assert (owners(kube), list(fleet.tenants.holds())) == ({"gpu-06": "cat", "gpu-08": "dog"}, ["gpu-07"])


NODES = [f"gpu-0{number}" for number in range(3, 9)]


def edited(hosts, chance):
    """The inventory with a few random edits, of which some cannot be granted."""
    hosts = {name: dict(variables) for name, variables in hosts.items()}
    shared, dedicated = ["ant", "bee", "eel"], ["cat", "dog", "fox"]

    def nodes(name):
        return hosts.setdefault(name, {"nodes": [chance.choice(NODES)]})["nodes"]

    def resize():
        hosts.setdefault(chance.choice(shared), {})["gpus"] = chance.choice([0, 0.5, 8, 16, 40])

    def transfer():
        giver, taker = (hosts.setdefault(name, {"gpus": 0}) for name in chance.sample(shared, 2))
        giver["gpus"], taker["gpus"] = taker["gpus"], giver["gpus"]

    def regroup():
        hosts[chance.choice(sorted(hosts))]["department"] = chance.choice(["north", "south"])

    def choose_nodes():
        hosts.setdefault(chance.choice(dedicated), {})["nodes"] = chance.sample(NODES, chance.randint(1, 2))

    def pass_a_node():
        giver, taker = chance.sample(dedicated, 2)
        node = chance.choice(nodes(giver))
        hosts.setdefault(taker, {})["nodes"] = sorted({*hosts.get(taker, {}).get("nodes", ()), node})
        hosts[giver]["nodes"] = sorted(set(nodes(giver)) - {node}) or [chance.choice(NODES)]

    def swap_nodes():
        first, second = chance.sample(dedicated, 2)
        hosts[first]["nodes"], hosts[second]["nodes"] = nodes(second), nodes(first)

    def change_cleaning():
        variables = hosts[chance.choice(sorted(hosts))]
        variables["cleaning_package"] = chance.choice([None, False])
        variables["trusted"] = "nodes" not in variables or chance.random() < 0.7

    def spoil():
        hosts[chance.choice(sorted(hosts))] |= chance.choice([{"gpu": 1}, {"values": {"noSuchKey": True}}])

    edits = [resize, transfer, regroup, choose_nodes, pass_a_node, swap_nodes, change_cleaning, spoil]
    for each in chance.choices(edits, weights=[3, 3, 1, 2, 3, 3, 1, 1], k=chance.randint(2, 4)):
        each()
    return hosts


def versions(kube, name):
    """What shows that anything of a tenant was written."""
    record = kube.get(kinds.SECRET, f"tenant-{name}", "gpufleet-system")
    namespace, queue = kube.get(kinds.NAMESPACE, f"tenant-{name}"), kube.get(QUEUE, name)
    own = {node for node, owner in owners(kube).items() if owner == name}
    stored = [dig(each, "metadata.resourceVersion") for each in (record, namespace)]
    return claims(kube).get(name), stored, dig(queue, "metadata.generation"), own


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "rounds"), [(1, 8), *(pytest.param(seed, 20, marks=pytest.mark.soak) for seed in (2, 3, 4))]
)
def test_plan_and_run_agree_on_random_edits(kube, audit, fleet, seed, rounds):
    chance, granted, seen = random.Random(seed), FLEET, set()
    try:
        for __ in range(rounds):
            hosts = edited(granted, chance)
            with audit.no_writes():
                plan = fleet.plan(hosts)
            refused = {tenant.name: versions(kube, tenant.name) for tenant in plan.tenants if tenant.refusal}

            failed = fleet.run(hosts, order=lambda due: chance.sample(due, len(due)), at_once=chance.choice([1, 3]))
            assert failed.keys() == refused.keys(), (hosts, failed)
            assert {name: versions(kube, name) for name in refused} == refused, hosts
            assert claims(kube) == {tenant.name: tenant.after for tenant in plan.tenants if tenant.after}, hosts
            assert owners(kube) == {node: name for name, claim in claims(kube).items() for node in claim.nodes}, hosts
            again = fleet.plan(hosts)
            assert verdicts(again) == {name: "refused" if name in refused else "unchanged" for name in hosts}, hosts
            assert (again.shared_changes, again.before) == ([], plan.after), hosts
            # The plan is no witness for itself, so ask the tenants' own tasks too.
            for name in sorted(hosts.keys() - refused.keys()):
                assert not fleet.tenants.onboard(name, check_mode=True, **hosts[name])["changed"], (name, hosts)

            seen |= {
                *verdicts(plan).values(),
                *("waits" for each in plan.tenants if each.waits_for and not each.refusal),
            }
            granted = granted | {name: hosts[name] for name in hosts.keys() - refused.keys()}
        assert seen >= {"update", "refused", "unchanged", "waits"}
    finally:
        for name in claims(kube).keys() - FLEET.keys():
            fleet.tenants.offboard(name)
        if held := fleet.tenants.holds():
            fleet.tenants.release(*held)
