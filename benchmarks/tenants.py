"""Onboarding beside a kubernetes.core playbook, and how it grows: python -m benchmarks.tenants [PART ...]"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lab import layout

from .measuring import Bench, Cost, median, new_bench

BASELINE = Path(__file__).with_name("baseline.yml")
BASELINE_PACKAGE = "ansible==12.3.0"
FORKS = "--forks=10"
REPEATS = 3
SAMPLE = "samplename"
ANNOTATIONS = {"lab.gpufleet.io/start-seconds": "9999"}
UNSTARTED = {
    "tenant_wait": False,
    "tenant_values": {"controlPlane": {"statefulSet": {"pods": {"annotations": ANNOTATIONS}}}},
}


def inventory(bench: Bench, names: list[str], **variables: object) -> str:
    site = {
        "tenant_chart": {"repo_url": bench.lab.charts_url, "ca_cert": str(bench.lab.ca_file)},
        "tenant_kubeconfig_dir": str(bench.folder / "kubeconfigs"),
        "tenant_trusted": True,
        "tenant_gpus": 1,
    }
    tenants = {"vars": {**site, **variables}, "hosts": dict.fromkeys(names)}
    return f"--inventory={bench.write('hosts.json', {'tenants': tenants})}"


def numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}-{number:02}" for number in range(count)]


def onboard(bench: Bench, names: list[str], **variables: object) -> Cost:
    return bench.play("onboard-tenant.yml", FORKS, inventory(bench, names, **variables))


def idle(*plays: Callable[[], Cost]) -> list[Cost]:
    """The median of each. They take turns, since a shared machine's speed drifts."""
    turns = [[play() for play in plays] for _ in range(REPEATS)]
    if any(cost.changed for turn in turns for cost in turn):
        raise SystemExit("A run that should have found nothing to change changed something.")
    return [median(list(costs)) for costs in zip(*turns, strict=True)]


class Baseline:
    """Writes for each tenant what our playbook wrote for a sample."""

    def __init__(self, bench: Bench, **variables: object) -> None:
        self._bench = bench
        onboard(bench, [SAMPLE], **variables)
        helm = (SAMPLE, f"--namespace=tenant-{SAMPLE}", "--output=json")
        version = json.loads(bench.call("helm", "get", "metadata", *helm))["version"]
        own = {
            "own_objects": self._objects(f"namespace/tenant-{SAMPLE}", f"queue/{SAMPLE}"),
            "own_values": json.loads(bench.call("helm", "get", "values", *helm)),
        }
        policies = (f"validatingadmissionpolicy{kind}/tenants.gpufleet.io" for kind in ("", "binding"))
        site = {"apiVersion": "v1", "kind": "List", "items": self._objects(*policies, "queue/tenants")}
        self._variables = {
            **json.loads(json.dumps(own).replace(SAMPLE, "{{ inventory_hostname }}")),
            "site_objects": str(bench.write("site.json", site)),
            "chart_url": f"{bench.lab.charts_url}/vcluster-{version}.tgz",
            "work_dir": str(bench.folder),
        }
        self._environment = {"ANSIBLE_COLLECTIONS_PATH": str(_install_baseline())}

    def play(self, names: list[str]) -> Cost:
        hosts = inventory(self._bench, names, **self._variables)
        return self._bench.play(BASELINE, FORKS, hosts, env=self._environment)

    def _objects(self, *names: str) -> list[dict[str, Any]]:
        items = json.loads(self._bench.call("kubectl", "get", *names, "--output=json"))["items"]
        return [
            {
                **{key: item[key] for key in ("apiVersion", "kind", "spec")},
                "metadata": {key: item["metadata"].get(key) or {} for key in ("name", "labels", "annotations")},
            }
            for item in items
        ]


def _install_baseline() -> Path:
    folder = layout.TOOLS / BASELINE_PACKAGE.replace("==", "-")
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", f"--target={folder}"]
        subprocess.run([*pip, BASELINE_PACKAGE], check=True)
    return folder


def compare(work: str, ours: Cost, theirs: Cost) -> None:
    print(
        f"{work}: {ours.seconds:.1f} s and {ours.requests} requests, against {theirs.seconds:.1f} s and "
        f"{theirs.requests}: {theirs.seconds / ours.seconds:.1f} times faster"
    )


def grow(work: str, small: Cost, large: Cost) -> None:
    print(
        f"{work}: {small.seconds:.1f} to {large.seconds:.1f} s ({large.seconds / small.seconds:.2f} times), "
        f"{small.requests} to {large.requests} requests ({large.requests / small.requests:.2f} times), "
        f"largest process {large.megabytes:.0f} MB"
    )


def unchanged(bench: Bench) -> None:
    """Both go over the same running tenants."""
    names = numbered("team", 20)
    onboard(bench, names)
    # Only now, or it would put the department's queue back to the sample's share.
    baseline = Baseline(bench)
    baseline.play(names)
    compare("20 tenants, nothing to change", *idle(lambda: onboard(bench, names), lambda: baseline.play(names)))


def new(bench: Bench) -> None:
    baseline, ours, theirs = Baseline(bench, **UNSTARTED), [], []
    for turn in range(REPEATS):
        ours.append(onboard(bench, numbered(f"ours-{turn}", 20), **UNSTARTED))
        theirs.append(baseline.play(numbered(f"theirs-{turn}", 20)))
    compare("20 new tenants", median(ours), median(theirs))


def growth(bench: Bench) -> None:
    def measure(count: int) -> tuple[Cost, Cost, Cost]:
        names = numbered("team", count)
        first = onboard(bench, names, **UNSTARTED)
        hosts = inventory(bench, names, **UNSTARTED)
        audit = ("audit.yml", FORKS, hosts, "-eaudit_fail_on=never", f"-eaudit_output_dir={bench.folder / 'audit'}")
        [again] = idle(lambda: onboard(bench, names, **UNSTARTED))
        return first, again, median([bench.play(*audit) for _ in range(REPEATS)])

    small, large = measure(5), measure(50)
    grow("5 to 50 tenants, nothing to change", small[1], large[1])
    grow("5 to 50 tenants, the audit", small[2], large[2])
    print(f"45 new tenants: largest process {large[0].megabytes:.0f} MB")


def ledger(bench: Bench) -> None:
    """The others are claims in the ledger, without clusters."""

    def beside(count: int) -> Cost:
        claim = json.dumps({"isolation": "shared", "department": "tenants", "gpus": 0.01}, separators=(",", ":"))
        patch = bench.write("patch.json", {"data": {f"tenant.other-{number}": claim for number in range(count)}})
        bench.call("kubectl", "patch", "configmap/ledger", "--namespace=gpufleet-system", f"--patch-file={patch}")
        return median([onboard(bench, [name], **UNSTARTED) for name in numbered(f"beside-{count}", REPEATS)])

    onboard(bench, [SAMPLE], **UNSTARTED)
    grow("One more tenant beside 10 and beside 1,000", beside(10), beside(1000))


PARTS = {part.__name__: part for part in (unchanged, new, growth, ledger)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; all by default")
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := set(parts) - PARTS.keys():
        parser.error(f"there is no part {', '.join(unknown)}; choose from {', '.join(PARTS)}")
    print(f"{os.cpu_count()} cores, {FORKS}")
    for part in parts:
        with new_bench() as bench:
            PARTS[part](bench)


if __name__ == "__main__":
    main()
