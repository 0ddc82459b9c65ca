"""Ten processes ask for the same thing in the same instant."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.release import find_release
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import QUEUE
from tests.support.faults import runs
from tests.support.faults.lanes import POOL, SYSTEM, at_once

pytestmark = pytest.mark.slow

RUNS = 10


@pytest.fixture
def race(site, name):
    """Onboards a tenant for each set of variables. Gives the claims of the winners, and the errors of the others."""
    site.add_nodes(4)

    def race(asked, names=None, **options):
        names = names or [f"{name}-{number}" for number in range(RUNS)]
        start, usual = runs.barrier(RUNS), {"department": name}
        started = [
            site.run("tenant", site.tenants.options(each, **usual | variables), start=start, **options).start()
            for each, variables in zip(names, asked, strict=True)
        ]
        errors = [result["error"] for result in at_once(runs.Running.result, started)]
        winners = {each for each, error in zip(names, errors, strict=True) if not error}
        claims = {each: claim for each, claim in site.claims().items() if each in names}
        assert claims.keys() == winners, errors
        check_settled(site, names, claims)
        return claims, list(filter(None, errors))

    yield race
    site.remove([each for each in site.claims() if each.startswith(name)])
    assert site.kube.get(QUEUE, name) is None
    assert all(site.partitions()[node] == [POOL] for node in site.nodes)


def check_settled(site, names, claims):
    kube = site.kube
    site.check_invariants(names, site.nodes)
    owners = {node: [claim["pkey"]] for claim in claims.values() for node in claim.get("nodes", [])}
    partitions = site.partitions()
    assert all(partitions[node] == owners.get(node, [POOL]) for node in site.nodes)
    for department in {claim["department"] for claim in claims.values()}:
        guaranteed = sum(claim["gpus"] for claim in claims.values() if claim["department"] == department)
        assert dig(kube.get(QUEUE, department), "spec.resources.gpu.quota") == guaranteed
    assert kube.find(kinds.LEASE, SYSTEM) == []
    for name in names:
        release = find_release(kube, name, f"tenant-{name}")
        traces = [kube.get(kinds.NAMESPACE, f"tenant-{name}"), kube.get(kinds.SECRET, f"tenant-{name}", SYSTEM)]
        traces += [kube.get(QUEUE, name), release and (release.status, release.revision) == ("deployed", 1)]
        assert [bool(trace) for trace in traces] == [name in claims] * len(traces)


def test_for_the_same_nodes(site, race):
    """Each wants a node of its own too, which the losers must not keep."""
    claims, errors = race([{"nodes": [own, *site.nodes[RUNS : RUNS + 2]]} for own in site.nodes[:RUNS]])
    (winner,) = claims
    assert all(winner in error for error in errors), errors


@pytest.mark.soak
def test_for_the_same_pkey(site, race):
    claims, errors = race([{"nodes": [node], "ib_pkey": 0x77} for node in site.nodes[:RUNS]])
    (winner,) = claims
    assert all(f"tenant {winner}" in error for error in errors), errors


@pytest.mark.soak
def test_for_the_last_free_pkeys(site, race):
    claims, errors = race([{"nodes": [node]} for node in site.nodes[:RUNS]], pkey_range="0x70-0x72")
    assert sorted(claim["pkey"] for claim in claims.values()) == [0x70, 0x71, 0x72], errors
    assert all("every PKey of" in error for error in errors), errors


def test_for_the_last_free_gpus(site, race, name):
    """Eight GPUs are left twice, whether they go as a guarantee or as a node."""
    gpus = sum(int(dig(node, "status.allocatable", {}).get("nvidia.com/gpu", 0)) for node in site.kube.find(kinds.NODE))
    taken = sum(claim.get("gpus", 0) for claim in site.claims().values())
    site.tenants.onboard(f"{name}-most", gpus=gpus - taken - 16, department=f"{name}-other")
    shared = {"gpus": 8, "department": f"{name}-shared"}
    claims, errors = race([{"nodes": [site.nodes[number]]} if number % 2 else shared for number in range(RUNS)])
    assert len(claims) == 2, errors
    assert all("tenant_overcommit" in error for error in errors), errors


@pytest.mark.soak
def test_to_onboard_the_same_tenant(site, race, name):
    claims, errors = race([{"nodes": site.nodes[:2]}] * RUNS, names=[f"{name}-one"] * RUNS)
    assert errors == []
    assert claims[f"{name}-one"]["nodes"] == site.nodes[:2]


@pytest.mark.soak
def test_with_enough_for_all(site, race):
    claims, errors = race([{"nodes": [node]} for node in site.nodes[:RUNS]])
    assert (len(claims), errors) == (RUNS, [])
