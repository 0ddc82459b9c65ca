import contextlib
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.claim import Claim
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.capacity import (
    gpus_of,
    whole_gpus,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.fences.grant import grant

NAMES = ["n1", "n2", "n3", "n4"]
NODES = [{"metadata": {"name": name}, "status": {"allocatable": {"nvidia.com/gpu": "2"}}} for name in NAMES]
HARDWARE = (NODES, ())

gpus = st.integers(0, 50).map(lambda tenths: tenths / 10)
shared = st.builds(Claim, st.just("shared"), st.just("d"), gpus)
nodes = st.sets(st.sampled_from(NAMES), min_size=1, max_size=2).map(sorted)
dedicated = st.builds(Claim, st.just("dedicated"), st.just("e"), gpus, nodes)
requests = st.tuples(st.sampled_from("abc"), shared) | st.tuples(st.sampled_from("xyz"), dedicated)


@given(st.lists(st.tuples(requests, st.booleans()), max_size=20))
def test_no_order_of_finished_and_stopped_runs_gives_a_node_twice_or_promises_too_much(runs):
    claims = {}
    for (name, wanted), finishes in runs:
        with contextlib.suppress(Failure):
            claims[name] = grant(name, wanted, claims, lambda: HARDWARE)
            claims[name] = wanted if finishes else claims[name]
        owned = [node for claim in claims.values() for node in claim.nodes]
        promised = sum(Fraction(str(claim.gpus)) for claim in claims.values() if claim.isolation == "shared")
        assert len(owned) == len(set(owned))
        assert promised <= 2 * (len(NAMES) - len(owned))


def test_fractions_fill_the_pool_exactly():
    claims = {f"t{n}": Claim("shared", "d", 0.1) for n in range(79)}
    assert grant("last", Claim("shared", "d", 0.1), claims, lambda: HARDWARE).gpus == 0.1


def test_a_node_pools_gpus_back_no_plain_guarantee():
    pooled = [{**node, "metadata": {**node["metadata"], "labels": {"kai.scheduler/node-pool": "a"}}} for node in NODES]
    with pytest.raises(Failure, match="only 2 of the 2 shared GPUs"):
        grant("a", Claim("shared", "d", 3), {}, lambda: ([NODES[0], *pooled[1:]], ()))


def test_mig_devices_count_as_their_slices():
    allocatable = {"nvidia.com/gpu": "1", "nvidia.com/mig-3g.40gb": "2", "cpu": "8", "nvidia.com/gpu.shared": "9"}
    assert gpus_of({"status": {"allocatable": allocatable}}) == 7


@pytest.mark.parametrize(
    ("first", "expected"),
    [([(2, None)], 2), ([(2, "Always")], 3), ([(2, "Always"), (4, None)], 6), ([(4, None), (2, "Always")], 4)],
    ids=["init", "sidecar", "init beside a sidecar", "init before a sidecar"],
)
def test_a_native_sidecar_holds_its_gpus_from_its_start(first, expected):
    def container(gpus, policy=None):
        return {"restartPolicy": policy, "resources": {"limits": {"nvidia.com/gpu": str(gpus)}}}

    spec = {"containers": [container(1)], "initContainers": [container(*each) for each in first]}
    assert whole_gpus({"spec": spec}) == expected
