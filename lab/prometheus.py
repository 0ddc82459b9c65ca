"""A real Prometheus on loopback, filled with the series that kube-state-metrics would have given it."""

import contextlib
import json
import re
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import tools
from .debian import promtool
from .handle import LabError
from .layout import TOOLS

Times = tuple[int, int]
"""A start and an exclusive end, in seconds since 1970."""

_PHASES = ("Pending", "Running", "Succeeded", "Failed", "Unknown")
# promtool reads its file again for each block, so each file gets one block's samples. These are its sizes of block.
_BLOCK_HOURS = (486, 162, 54, 18, 6, 2)
_SAMPLES_IN_A_FILE = 1_000_000


@dataclass(frozen=True)
class Series:
    name: str
    labels: Mapping[str, str]
    value: float
    times: Times

    def labelled(self, **labels: str) -> "Series":
        return Series(self.name, {**self.labels, **labels}, self.value, self.times)

    def without(self, gap: Times) -> list["Series"]:
        parts = (self.times[0], min(self.times[1], gap[0])), (max(self.times[0], gap[1]), self.times[1])
        return [Series(self.name, self.labels, self.value, part) for part in parts if part[0] < part[1]]


def node(
    name: str, times: Times, labels: Mapping[str, object], offered: Mapping[str, int] | None = None
) -> list[Series]:
    return [
        Series("kube_node_labels", {"node": name, **_exported("label_", labels)}, 1, times),
        *(
            Series("kube_node_status_allocatable", {"node": name, **_resource(resource)}, count, times)
            for resource, count in (offered or {}).items()
        ),
    ]


def pod(
    path: str,
    node: str,
    times: Times,
    *containers: Mapping[str, float],
    init: Sequence[Mapping[str, float]] = (),
    sidecars: Sequence[Mapping[str, float]] = (),
    annotations: Mapping[str, str] | None = None,
    phase: str = "Running",
    has_claim: bool = False,
) -> list[Series]:
    """Return the series of the pod NAMESPACE/NAME. Each container is given by its requests.

    In a pod that is Pending, the last init container runs beside the sidecars.
    """
    namespace, name = path.split("/")

    def series(metric: str, value: float = 1, **labels: str) -> Series:
        own = {"namespace": namespace, "pod": name, "uid": f"{name}-{times[0]}"}
        return Series(f"kube_pod_{metric}", {**own, **labels}, value, times)

    found = [series("info", node=node), series("annotations", 1, **_exported("annotation_", annotations or {}))]
    found += [series("status_phase", each == phase, phase=each) for each in _PHASES]
    found += [series("resourceclaim_info", claim_name="gpu")] if has_claim else []
    for kind, group in (("main", containers), ("init", init), ("sidecar", sidecars)):
        metric = "container_resource_requests" if kind == "main" else "init_container_resource_requests"
        for number, requests in enumerate(group):
            container = f"{kind}-{number}"
            for resource, count in requests.items():
                found.append(series(metric, count, container=container, node=node, **_resource(resource)))
            if kind != "main":
                policy = "Always" if kind == "sidecar" else ""
                found.append(series("init_container_info", container=container, restart_policy=policy))
                runs = kind == "sidecar" or (phase == "Pending" and number == len(group) - 1)
                found.append(series("init_container_status_running", runs, container=container))
    return found


def backfill(folder: Path, series: Sequence[Series], scrape_seconds: int = 60) -> None:
    """Store the series' samples, as scrapes at this interval would have."""
    start, end = min(each.times[0] for each in series), max(each.times[1] for each in series)
    per_second = sum(each.times[1] - each.times[0] for each in series) / scrape_seconds / (end - start)
    hours = next((each for each in _BLOCK_HOURS if each * 3600 * per_second <= _SAMPLES_IN_A_FILE), 2)
    folder.mkdir(parents=True, exist_ok=True)
    path, block = folder / "samples.txt", hours * 3600
    for first in range(start // block * block, end, block):
        with path.open("w") as file:
            file.writelines(_samples(series, (first, first + block), scrape_seconds))
        command = ["tsdb", "create-blocks-from", "openmetrics", f"--max-block-duration={hours}h"]
        done = subprocess.run(
            [promtool(), *command, path, folder / "data"], capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise LabError(f"promtool failed: {done.stderr[-500:]}")
    path.unlink()


@contextlib.contextmanager
def serving(folder: Path) -> Iterator[str]:
    """Serve what was stored in the folder, and yield the address."""
    tools.install()
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"
    (folder / "prometheus.yml").write_text("{}")
    flags = [f"--web.listen-address={address}", "--storage.tsdb.retention.time=10y"]
    # Without the last flag it would spend the next minutes on merging blocks.
    command = [str(TOOLS / "prometheus/bin/prometheus"), *flags, "--storage.tsdb.max-block-duration=2h"]
    log = folder / "prometheus.log"
    with log.open("w") as output, subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as process:
        try:
            deadline = time.monotonic() + 60
            while not _is_ready(address):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise LabError(f"Prometheus did not start:\n{log.read_text()[-1500:]}")
                time.sleep(0.05)
            yield f"http://{address}"
        finally:
            process.kill()


def _is_ready(address: str) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), direct.open(f"http://{address}/-/ready", timeout=5):
        return True
    return False


def _samples(series: Iterable[Series], window: Times, step: int) -> Iterator[str]:
    for each in sorted(series, key=lambda each: each.times):
        times = range(max(each.times[0], window[0]), min(each.times[1], window[1]), step)
        if times:
            labels = ",".join(f"{key}={json.dumps(value)}" for key, value in each.labels.items() if value)
            line = f"{each.name}{{{labels}}} {each.value:g} "
            yield line + f"\n{line}".join(map(str, times)) + "\n"
    yield "# EOF\n"


def _resource(name: str) -> dict[str, str]:
    return {"resource": re.sub(r"\W", "_", name), "unit": "core" if name == "cpu" else "integer"}


def _exported(prefix: str, marks: Mapping[str, object]) -> dict[str, str]:
    """Name labels as kube-state-metrics does. Keys that would get one name are numbered in their order."""
    names = {key: prefix + re.sub(r"\W", "_", key).lower() for key in sorted(marks)}
    exported = {}
    for key, name in names.items():
        alike = [other for other, theirs in names.items() if theirs == name]
        exported[f"{name}_conflict{alike.index(key) + 1}" if alike[1:] else name] = str(marks[key])
    return exported
