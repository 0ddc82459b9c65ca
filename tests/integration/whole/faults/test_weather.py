"""Onboarding, a move and offboarding each succeed at the first try, whatever transient faults come their way."""

import itertools
import math
import random
import threading
from collections import Counter

import pytest

from lab.faults import Fault
from tests.support.faults.lanes import STEPS, at_once, is_step

pytestmark = pytest.mark.slow

SERVER_ERRORS = [Fault.INTERNAL_ERROR, Fault.BAD_GATEWAY, Fault.UNAVAILABLE, Fault.GATEWAY_TIMEOUT]
# What takes the place of a request, and what takes the place of its reply.
WEATHERS = {
    "429s": ([Fault.TOO_MANY_REQUESTS], []),
    "5xx": (SERVER_ERRORS, []),
    "dropped connections": ([Fault.DROP], []),
    "lost replies": ([], [Fault.DROP, Fault.CUT, Fault.BAD_GATEWAY, Fault.GATEWAY_TIMEOUT]),
}
HELM_FAULTS_IN_A_STEP = 2


class Weather:
    """Hits the first try of every write, and a tenth of the reads. Every other watch has expired."""

    def __init__(self, seed, requests, replies):
        self._random, self._requests, self._replies = random.Random(seed), requests, replies
        self._lock, self._were_hit, self._lost = threading.Lock(), set(), {}
        self.hits = Counter()

    def before(self, request):
        with self._lock:
            if not self._hits(request):
                return None
            fault, is_reply = self._random.choice(
                [*((fault, False) for fault in self._requests), *((fault, True) for fault in self._replies)]
            )
            if request.is_watch:
                return Fault.EXPIRED
            if is_reply:
                self._lost[id(request)] = fault
            return None if is_reply else fault

    def after(self, request, status):
        return self._lost.pop(id(request), None)

    def _hits(self, request):
        target = "UFM" if "ufmRest" in request.path else "Helm" if "helm" in request.agent.lower() else "API"
        if target == "Helm":
            # Each fault costs a whole start of Helm. test_helm_faults.py hits its requests one by one.
            is_hit = is_step(request) and self.hits[target] < HELM_FAULTS_IN_A_STEP and self._random.random() < 0.4
        elif str(request) in self._were_hit:
            self._were_hit.remove(str(request))
            is_hit = False
        elif is_hit := request.is_write or request.is_watch or self._random.random() < 0.1:
            self._were_hit.add(str(request))
        self.hits["watch" if request.is_watch else target] += is_hit
        return is_hit


def is_outside_fabric_lock(request):
    """A lane that waited for the others under that lock would keep them from coming."""
    return is_step(request) and not any(part in request.path for part in ("/leases", "/fabric", "/ufmRest"))


def check_weathers(site, clean, weathers):
    def live_through(case):
        lane, (name, faults) = case
        hits = Counter()
        for step in STEPS:
            weather = Weather(f"{name} {step}", *faults)
            lane.steer(weather.before, weather.after)
            assert lane.take(step), f"{step} under {name} reported no change"
            assert lane.state() == clean[step].state, f"{step} under {name}"
            hits += weather.hits
        assert hits.keys() == {"API", "UFM", "Helm", "watch"}

    with site.lanes(len(weathers)) as lanes:
        at_once(live_through, zip(lanes, weathers.items(), strict=True))


def test_faults_of_every_kind_at_once(site, clean):
    requests, replies = (
        [fault for faults in side for fault in faults] for side in zip(*WEATHERS.values(), strict=True)
    )
    check_weathers(site, clean, {"all": (requests, replies * 2)})


@pytest.mark.soak
def test_each_kind_of_fault_at_every_write(site, clean):
    check_weathers(site, clean, WEATHERS)


@pytest.mark.soak
@pytest.mark.parametrize("share", [0.1, 0.3, 0.5, 0.7, 0.9])
def test_the_api_server_restarts_in_the_middle_of_each_step(site, clean, share):
    """Three lanes, one in each step, stop after this share of their writes. Their replies are lost in the restart."""
    crash = threading.Barrier(len(STEPS), site.lab.restart_api_server, timeout=600)

    def approach(case):
        lane, step = case
        for earlier in STEPS[: STEPS.index(step)]:
            lane.take(earlier)

    def live_through(case):
        lane, step = case
        writes, last = itertools.count(1), math.ceil(share * sum(map(is_outside_fabric_lock, clean[step].writes)))

        def after(request, status):
            if status < 300 and is_outside_fabric_lock(request) and next(writes) == last:
                crash.wait()
                return Fault.DROP
            return None

        lane.steer(after=after)
        assert lane.take(step)
        assert next(writes) > last

    with site.lanes(len(STEPS)) as lanes:
        cases = list(zip(lanes, STEPS, strict=True))
        at_once(approach, cases)
        at_once(live_through, cases)
        for lane, step in cases:
            assert lane.state() == clean[step].state
