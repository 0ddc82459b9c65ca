"""The benchmark's parts on tenants. Each measures both of its sides, and prints each figure beside its target."""

import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lab import layout

from .baseline import Baseline
from .fleet import PODS_OF_A_TENANT, Fleet
from .measuring import FORKS, UNSTARTED, Bench, Cost, median, new_bench

EARLIER_RELEASE = "f542e51"
_SMALL_FLEET = 10
_MOST_MEGABYTES = 500
# A run of a second or two is too noisy to be measured only once.
_FEWEST_SHORT_ROUNDS = 3


@dataclass(frozen=True)
class Extent:
    rounds: int
    scale: float
    """What every number of tenants and nodes is multiplied by. The targets are for 1."""

    def of(self, count: int, *, least: int = 3) -> int:
        return max(round(count * self.scale), least)


def running(extent: Extent) -> None:
    names = _numbered("team", extent.of(20))
    with new_bench() as bench:
        bench.onboard(names)
        # Only now, or it would put the department's queue back to the sample's share.
        baseline = Baseline(bench)
        baseline.adopt(names)
        ours, theirs = _idle(extent.rounds, lambda: bench.onboard(names), lambda: baseline.play(names))
    _compare(f"{len(names)} running tenants, nothing to change", ours, theirs, 20)


def new(extent: Extent) -> None:
    count, ours, theirs = extent.of(20), [], []
    with new_bench() as bench:
        baseline = Baseline(bench, **UNSTARTED)
        for turn in range(extent.rounds):
            ours.append(bench.onboard(_numbered(f"ours-{turn}", count), **UNSTARTED, tenant_gpus=0.1))
            theirs.append(baseline.play(_numbered(f"theirs-{turn}", count)))
    _compare(f"{count} new tenants", median(ours), median(theirs), 5)


def earlier(extent: Extent) -> None:
    """Each release goes over a fleet that it made itself, on a lab of its own."""
    count = extent.of(200)

    def measure(checkout: Path) -> Cost:
        with new_bench(checkout) as bench:
            fleet = Fleet(bench)
            fleet.grow(count)
            return _idle(extent.rounds, lambda: bench.play("onboard-tenant.yml", FORKS, fleet.inventory))[0]

    with tempfile.TemporaryDirectory(prefix="benchmark-") as scratch:
        theirs, ours = measure(_extract_earlier_release(Path(scratch))), measure(layout.CHECKOUT)
    share = ours.cpu / theirs.cpu
    figure = f"{share:.2f} of {EARLIER_RELEASE}'s CPU"
    report(f"{count} tenants, nothing to change", figure, "at most 0.2", f"{ours}; against {theirs}", met=share <= 0.2)


def at_once(extent: Extent) -> None:
    """A few new tenants and then many, with a fork for each, beside many nodes."""
    few, many, nodes = 3, extent.of(50, least=6), extent.of(1000)
    with new_bench() as bench:
        Fleet(bench).add_nodes(nodes)

        def onboard(count: int) -> Cost:
            hosts = bench.inventory(_numbered(f"of-{count}", count), **UNSTARTED)
            return bench.play("onboard-tenant.yml", f"--forks={count}", hosts, may_fail=True)

        small, large = onboard(few), onboard(many)
    work = f"{many} new tenants at {many} forks, beside {nodes} nodes"
    report(work, f"{large.failed} failed", "none", str(large), met=not large.failed)
    figure = f"{large.node_lists} lists of the nodes"
    report(work, figure, f"as for {few} tenants: {small.node_lists}", "", met=large.node_lists <= small.node_lists)


def large(extent: Extent) -> None:
    """One lab's fleet is measured while it is small, and again once it has grown."""
    count = extent.of(1000, least=3 * _SMALL_FLEET)
    with new_bench() as bench:
        fleet = Fleet(bench)
        fleet.grow(_SMALL_FLEET)
        few, alone_among_few = _plays(bench, fleet, 1), _plays_for_one(bench, fleet, extent)
        fleet.grow(count)
        before = _debug_play(bench)
        many, alone_among_many = _plays(bench, fleet, extent.rounds), _plays_for_one(bench, fleet, extent)
        debug = (before + _debug_play(bench)) / 2

    beside = f"{count} tenants beside {count} nodes and {count * PODS_OF_A_TENANT} pods"
    for work, cost, most in (("nothing to change", many.run, 60), ("the audit", many.audit, 120)):
        times, megabytes = cost.seconds / debug, cost.megabytes
        figure = f"{times:.0f} times a debug play of {debug:.2f} s"
        report(f"{beside}, {work}", figure, f"under {most}", str(cost), met=times < most)
        report(
            f"{beside}, {work}", f"{megabytes:.0f} MB", f"under {_MOST_MEGABYTES}", "", met=megabytes < _MOST_MEGABYTES
        )
    asked, at_first = (each.run.requests - each.run.pages for each in (many, few))
    figure, target = f"{asked} and {many.run.pages} further pages", f"as for {_SMALL_FLEET} tenants: {at_first}"
    report(f"Requests to the host for {count} tenants, nothing to change", figure, target, "", met=asked <= at_first)
    for work, small, big in zip(("run", "audit"), alone_among_few, alone_among_many, strict=True):
        times = big.cpu / small.cpu
        figure = f"{times:.2f} times its CPU among {_SMALL_FLEET}"
        report(f"One tenant's {work} among {count}", figure, "at most 1.5", f"{big}; against {small}", met=times <= 1.5)


class _Plays(NamedTuple):
    run: Cost
    audit: Cost


def _plays(bench: Bench, fleet: Fleet, rounds: int, *arguments: str) -> _Plays:
    common = (FORKS, fleet.inventory, *arguments)
    settings = ("-eaudit_fail_on=never", f"-eaudit_output_dir={bench.folder / 'audit'}")
    return _Plays(
        *_idle(
            rounds,
            lambda: bench.play("onboard-tenant.yml", *common),
            lambda: bench.play("audit.yml", *common, *settings),
        )
    )


def _plays_for_one(bench: Bench, fleet: Fleet, extent: Extent) -> _Plays:
    return _plays(bench, fleet, max(extent.rounds, _FEWEST_SHORT_ROUNDS), "--limit=team0001")


def _debug_play(bench: Bench) -> float:
    play = bench.write("debug.json", [{"hosts": "localhost", "gather_facts": False, "tasks": [{"debug": {}}]}])
    return median(bench.play(play, "--inventory=localhost,") for _ in range(_FEWEST_SHORT_ROUNDS)).seconds


def _idle(rounds: int, *plays: Callable[[], Cost]) -> list[Cost]:
    """Return the median of each play. They take turns, since a shared machine's speed drifts."""
    turns = [[play() for play in plays] for _ in range(rounds)]
    if changed := [cost for turn in turns for cost in turn if cost.changed]:
        raise SystemExit(f"A run that should have found nothing to change changed something:\n{changed[0].output}")
    return list(map(median, zip(*turns, strict=True)))


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}-{number:02}" for number in range(count)]


def _extract_earlier_release(folder: Path) -> Path:
    archive = subprocess.run(
        ["git", "archive", EARLIER_RELEASE], cwd=layout.CHECKOUT, stdout=subprocess.PIPE, check=True
    )
    subprocess.run(["tar", "--extract"], input=archive.stdout, cwd=folder, check=True)
    collection = folder / "collections/ansible_collections/gpufleet/tenancy"
    collection.parent.mkdir(parents=True)
    collection.symlink_to(folder)
    return folder


def _compare(work: str, ours: Cost, theirs: Cost, least: int) -> None:
    times = theirs.seconds / ours.seconds
    figure = f"{times:.1f} times faster than the baseline"
    report(work, figure, f"at least {least}", f"{ours}; against {theirs}", met=times >= least)


def report(work: str, figure: str, target: str, details: str, *, met: bool) -> None:
    print(f"{'met   ' if met else 'MISSED'}  {work}: {figure} (target: {target})", flush=True)
    if details:
        print(f"        {details}", flush=True)
