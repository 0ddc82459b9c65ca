"""A month's usage of 200 tenants on 512 GPUs, from a real Prometheus whose answers are known."""

import csv
import json
import re
import urllib.request
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from lab.prometheus import Series, Times, backfill, node, pod, serving

from .measuring import Bench, Cost, new_bench
from .tenants import Extent, report

_TENANTS, _NODES, _FEW, _MOST_MEGABYTES = 200, 64, 10, 300
_MODELS = ("NVIDIA-H100-80GB-HBM3", "NVIDIA-L40S")
_JOB_HOURS = 8


def run(extent: Extent) -> None:
    end = datetime.now(UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    month = int((end - timedelta(days=1)).replace(day=1).timestamp()), int(end.timestamp())
    tenants = extent.of(_TENANTS, least=_FEW + 1)
    few_queries = _measure(_FEW, month)[2]
    first, kept, queries = _measure(tenants, month)
    work = f"A month's usage of {tenants} tenants"
    report(work, f"{queries} queries", f"as many as for {_FEW}", f"{few_queries} for those", met=queries == few_queries)
    figure, target = f"{first.megabytes:.0f} MB", f"under {_MOST_MEGABYTES}"
    report(work, figure, target, str(first), met=first.megabytes < _MOST_MEGABYTES)
    print(f"        The same month from its kept days: {kept}", flush=True)


def _measure(tenants: int, month: Times) -> tuple[Cost, Cost, int]:
    """Return the cost of the first run and of the second, and the queries of the first."""
    gpus = 8 * max(round(_NODES * tenants / _TENANTS), 4)
    shares = {f"team{number:04}": len(range(number, gpus, tenants)) for number in range(tenants)}
    with new_bench() as bench:
        bench.lab.freeze()
        _write_ledger(bench, shares, month[0])
        backfill(bench.folder / "prometheus", _samples(shares, month))
        with serving(bench.folder / "prometheus") as url:
            rates = {_MODELS[0]: {"guaranteed": "2.50", "borrowed": "1.25"}, _MODELS[1]: "0.90"}
            variables = {"usage_prometheus_url": url, "usage_output_dir": str(bench.folder), "usage_rates": rates}
            arguments = ("usage.yml", bench.inventory(list(shares), **variables))
            first, queries = bench.play(*arguments), _queries(url)
            _check(bench, shares, month)
            return first, bench.play(*arguments), queries


def _write_ledger(bench: Bench, shares: dict[str, int], since: int) -> None:
    claim = {"isolation": "shared", "department": "tenants", "gpus": 2, "labels": {"cost_centre": "0042"}}
    data = {"format": "2", "history": json.dumps({"number": 0, "since": since, "events": []})}
    data |= {f"tenant.{name}": json.dumps(claim) for name in shares}
    state = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "gpufleet-system"}}
    metadata = {"name": "ledger", "namespace": "gpufleet-system"}
    for item in (state, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}):
        bench.call("kubectl", "apply", "--server-side", "--filename=-", stdin=json.dumps(item))


def _samples(shares: dict[str, int], month: Times) -> list[Series]:
    """Keep every GPU busy: each tenant has one job at a time, and every tenth asks for halves of twice its GPUs."""
    series, used = pod("monitoring/exporter", "gpu-0", month, {"cpu": 1}), 0
    for number in range(sum(shares.values()) // 8):
        labels = {"nvidia.com/gpu.product": _MODELS[number % 2], "nvidia.com/gpu.count": 8}
        series += node(f"gpu-{number}", month, labels, {"nvidia.com/gpu": 8})
    for number, (name, gpus) in enumerate(shares.items()):
        halves = {} if number % 10 else {"gpu-fraction": "0.5", "gpu-fraction-num-devices": str(2 * gpus)}
        for start in range(month[0] - number * 120, month[1], _JOB_HOURS * 3600):
            times = max(start, month[0]), min(start + _JOB_HOURS * 3600, month[1])
            requests = {"cpu": 1} if halves else {"nvidia.com/gpu": gpus}
            own = pod(f"tenant-{name}/job-{start}", f"gpu-{used // 8}", times, requests, annotations=halves)
            # Storing samples takes most of this benchmark's time, so whole GPUs' pods get only the two that count.
            series += [each for each in own if each.value and (halves or each.name.endswith(("requests", "phase")))]
        used += gpus
    return series


def _check(bench: Bench, shares: dict[str, int], month: Times) -> None:
    hours = (month[1] - month[0]) // 3600
    with (bench.folder / "usage.csv").open() as file:
        rows = {
            row["tenant"]: (Decimal(row["gpu_hours"]), Decimal(row["borrowed_hours"])) for row in csv.DictReader(file)
        }
    if rows != {name: (gpus * hours, max(gpus - 2, 0) * hours) for name, gpus in shares.items()}:
        raise SystemExit(f"The hours are wrong: {rows}")


def _queries(url: str) -> int:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/metrics") as reply:
        return sum(map(int, re.findall(r'requests_total\{.*handler="/api/v1/.*\} (\d+)', reply.read().decode())))
