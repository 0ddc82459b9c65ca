"""SIGKILL after each write in turn: the invariants hold, and one rerun ends where a clean run does."""

import itertools
import queue
import random

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from lab.faults import Fault
from tests.support.faults.lanes import MOST_LANES, STEPS, SYSTEM, at_once, is_step

pytestmark = pytest.mark.slow


def is_shared(request):
    """The node policy follows the whole ledger, so a run skips this write if another lane's has just made it."""
    return is_step(request) and request.path.endswith("/validatingadmissionpolicies/nodes.gpufleet.io")


def is_own(request):
    return is_step(request) and not is_shared(request)


def own_writes(clean, step):
    return list(filter(is_own, clean[step].writes))


def kill_after(lane, step, number, counts):
    """The write that the run did not hear the end of."""
    run, writes, last = lane.run(step), itertools.count(1), []

    def after(request, status):
        if counts(request) and status < 300 and next(writes) == number:
            last.append(request)
            run.process.kill()
            return Fault.DROP
        return None

    lane.steer(after=after)
    result = run.start().result()
    lane.steer()
    assert result is None, f"{step} ended before write {number}: {result}"
    return last[0]


def check_kills(site, clean, lives, counts=is_own):
    """Each life names the write after which to kill each step."""
    idle, used = queue.SimpleQueue(), set()

    def live(life):
        lane = idle.get()
        try:
            if lane in used:
                lane.reset()
            used.add(lane)
            for step in STEPS:
                where = f"{step}, killed after {kill_after(lane, step, life[step], counts)}" if step in life else step
                try:
                    lane.check_invariants()
                    lane.take(step)
                    # A move that is complete no longer knows its giver, whose next run clears its lock away.
                    if step == "move" and site.kube.get(kinds.LEASE, f"namespace-tenant-{lane.old}", SYSTEM):
                        assert not lane.take("shrink")
                    assert lane.state() == clean[step].state
                except AssertionError as error:
                    error.add_note(where)
                    print(f"FAILED {where}: {error}", flush=True)
                    raise
                print(f"recovered: {where}", flush=True)
        finally:
            idle.put(lane)

    with site.lanes(min(len(lives), MOST_LANES)) as lanes:
        for lane in lanes:
            idle.put(lane)
        at_once(live, lives)


def test_a_seeded_sample_of_kills(site, clean):
    chosen = random.Random(1)
    lives = [{step: chosen.randint(1, len(own_writes(clean, step)))} for step in STEPS]
    helms = [number for number, write in enumerate(own_writes(clean, "onboard"), 1) if "helm" in write.agent.lower()]
    check_kills(site, clean, [*lives, {"onboard": chosen.choice(helms)}])


@pytest.mark.soak
def test_a_kill_after_every_write(site, clean):
    counts = {step: len(own_writes(clean, step)) for step in STEPS}
    print(f"writes: {counts}")
    numbers = range(1, max(counts.values()) + 1)
    check_kills(site, clean, [{step: number for step in STEPS if number <= counts[step]} for number in numbers])


@pytest.mark.soak
def test_a_kill_after_every_write_of_the_node_policy(site, clean):
    counts = {step: sum(map(is_shared, clean[step].writes)) for step in STEPS}
    for number in range(1, max(counts.values()) + 1):
        check_kills(site, clean, [{step: number for step in STEPS if number <= counts[step]}], is_shared)
    assert counts["onboard"]


@pytest.mark.soak
def test_a_kill_as_a_running_tenant_is_given_access(site):
    """The one write that a tenant whose control plane never starts does not get to."""
    with site.lanes(1) as (lane,):
        lane.is_started = True
        kill_after(lane, "onboard", 1, lambda request: request.is_write and request.path.endswith("-kubeconfig"))
        lane.check_invariants()
        assert not site.tenants.kubeconfig(lane.new).exists()
        assert lane.take("onboard")
        with site.tenants.inside(lane.new) as inside:
            assert inside.get(kinds.NAMESPACE, "default")
