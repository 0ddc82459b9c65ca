"""Stands in for nvidia-smi, dcgmi, all_reduce_perf and ib_write_bw in an acceptance's pods.

No program runs. Each log has upstream's layout and invented figures, which annotations on the node steer.

A node labelled nvidia.com/gpu.product=NVIDIA-H100-80GB-HBM3 passes, unless it has one of these under
lab.gpufleet.io/:
- visible-gpus: the tests see this many GPUs.
- dcgm: DCGM's memory test ends in fail or skip. With error, DCGM does not run.
- all-reduce, ib-write-bw: the figure, in GB/s and in Gb/s.
- memlock: the limit that a pod sees, in KiB.
- test-seconds: each test takes this long.
"""

import asyncio
import json
from collections.abc import Callable

from .host import GPU
from .kube import NODES
from .kubelet import Program, Sandbox, exited
from .objects import Json, key_of, labels, steering, steering_seconds

Ending = tuple[int, str]
"""An exit code and a log."""

_DCGM_TESTS = {1: ["software"], 2: ["memory", "pcie"], 3: ["diagnostic", "targeted_power"], 4: ["memtest"]}


def program_for(pod: Json) -> Program | None:
    command = pod["spec"]["containers"][0].get("command", [])
    if key_of(pod)[0] != "gpufleet-acceptance" or command[:2] != ["sh", "-c"]:
        return None
    imitate = next((each for call, each in _PROGRAMS.items() if call in command[2]), None)
    if not imitate:
        return None

    async def run(sandbox: Sandbox) -> None:
        node = await sandbox.kube.call("GET", NODES.path(name=pod["spec"]["nodeName"]))
        await sandbox.running(ready=True)
        await asyncio.sleep(steering_seconds(node, "test-seconds"))
        limit = int(pod["spec"]["containers"][0]["resources"]["limits"].get(GPU, 0))
        gpus = int(steering(node, "visible-gpus") or limit // int(labels(node).get(f"{GPU}.replicas", 1)))
        code, log = imitate(node, gpus, command[4:])
        sandbox.say(log)
        await sandbox.report("Failed" if code else "Succeeded", exited(code))

    return run


def _nvidia_smi(_node: Json, gpus: int, _arguments: list[str]) -> Ending:
    lines = [
        f"GPU {gpu}: NVIDIA H100 80GB HBM3 (UUID: GPU-{gpu:08}-0000-0000-0000-000000000000)" for gpu in range(gpus)
    ]
    return (0, "\n".join(lines)) if lines else (6, "No devices were found")


def _dcgmi(node: Json, gpus: int, arguments: list[str]) -> Ending:
    fault = steering(node, "dcgm")
    if fault == "error":
        return 226, json.dumps({"DCGM Diagnostic": {"runtime_error": "Unable to start the diagnostic"}}, indent=2)

    def test(name: str) -> Json:
        results = [{"entity_group": "GPU", "entity_id": gpu, "status": "Pass"} for gpu in range(gpus)]
        summary: Json = {"status": "Pass"}
        if name == "memory" and fault:
            warning = {"warning": "Uncorrectable memory errors", "error_severity": 2}
            summary = {"status": "Skip"} if fault == "skip" else {"status": "Fail", "warnings": [warning]}
            results[-1] |= summary
        return {"name": name, "results": results, "test_summary": summary}

    tests = [test(name) for level, names in _DCGM_TESTS.items() if level <= int(arguments[0]) for name in names]
    report = {"DCGM Diagnostic": {"test_categories": [{"category": "Hardware", "tests": tests}]}}
    return 205 if any(each["test_summary"]["status"] == "Fail" for each in tests) else 0, json.dumps(report, indent=2)


def _all_reduce_perf(node: Json, gpus: int, arguments: list[str]) -> Ending:
    size, busbw = int(arguments[1]), float(steering(node, "all-reduce") or 478.2) if gpus > 1 else 0
    half = f"{31000:>8.1f} {busbw / 1.75:>7.2f} {busbw:>7.2f} {0:>7}"
    lines = [
        "# Using devices",
        *(f"#  Rank {gpu:>2} Group  0 Pid      1 on accept device {gpu:>2}" for gpu in range(gpus)),
        f"{size:>12} {size // 4:>13} {'float':>9} {'sum':>7} {-1:>7} {half} {half}",
        "# Out of bounds values : 0 OK",
        f"# Avg bus bandwidth    : {busbw:g} ",
    ]
    return 0, "\n".join(lines)


def _ib_write_bw(node: Json, _gpus: int, arguments: list[str]) -> Ending:
    adapters, rate = arguments or ["mlx5_0", "mlx5_1"], float(steering(node, "ib-write-bw") or 392.4)
    lines = [f"memlock: {steering(node, 'memlock') or 'unlimited'}", f"adapters: {' '.join(adapters)}"]
    for sender, receiver in zip([adapters[-1], *adapters], adapters, strict=False):
        report = {"test_info": {"Device": sender}, "results": {"BW_peak": 0, "BW_average": rate, "MsgRate": 0.04}}
        lines += [f"pair: {sender} {receiver}", json.dumps(report, indent=0)]
    return 0, "\n".join(lines)


_PROGRAMS: dict[str, Callable[[Json, int, list[str]], Ending]] = {
    "nvidia-smi -L": _nvidia_smi,
    "dcgmi diag": _dcgmi,
    "all_reduce_perf": _all_reduce_perf,
    "ib_write_bw": _ib_write_bw,
}
