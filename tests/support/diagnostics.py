"""Logs in the layout of upstream's test programs, with invented figures."""

import json

GIB = 2**30


def nvidia_smi(gpus):
    return "".join(f"GPU {gpu}: NVIDIA H200 (UUID: GPU-5e1f{gpu:04}-aaaa-bbbb)\n" for gpu in range(gpus))


def dcgm4(gpus=2, **statuses):
    """Each keyword names a test, and gives its status on the last GPU."""

    def test(name, status):
        results = [{"entity_group": "GPU", "entity_group_id": 1, "entity_id": n, "status": "Pass"} for n in range(gpus)]
        verdict = {"status": status}
        if status == "Fail":
            verdict["warnings"] = [{"error_id": 4, "error_severity": 2, "warning": "A row could not be remapped."}]
        results[-1] |= verdict
        return {"name": name, "results": results, "test_summary": verdict}

    wanted = {"software": "Pass", "memory": "Pass", "pcie": "Pass", **statuses}
    categories = [{"category": "Any", "tests": [test(name, status)]} for name, status in wanted.items() if status]
    return json.dumps({"DCGM Diagnostic": {"test_categories": categories}, "metadata": {"version": "4.6.0"}}, indent=2)


def dcgm3(deployment=None, memory=None):
    """For two GPUs. The arguments are merged into one result each."""
    tests = [
        {"name": "Denylist", "results": [{"status": "Pass"}]},
        {"name": "Persistence Mode", "results": [{"status": "Pass", **(deployment or {})}]},
        {
            "name": "GPU Memory",
            "results": [{"gpu_id": "0", "status": "Pass", **(memory or {})}, {"gpu_id": "1", "status": "Pass"}],
        },
        {"name": "PCIe", "results": [{"gpu_id": 0, "status": "Pass"}, {"gpu_id": 1, "status": "Pass"}]},
    ]
    return json.dumps({"DCGM GPU Diagnostic": {"test_categories": [{"category": "Any", "tests": tests}]}}, indent="\t")


def all_reduce(average, gpus=8, size=GIB, wrong=0):
    half = f" 4011.5  267.67  {average}  {wrong:>6}"
    ranks = "".join(
        f"#  Rank {n:>2} Group  0 Pid     41 on   pod device {n:>2} [0000:1{n}:00] GPU\n" for n in range(gpus)
    )
    return (
        f"# nThread 1 nGpus {gpus} minBytes {size} maxBytes {size} step: 1048576(bytes) validation: 1\n#\n{ranks}#\n"
        "#       size         count      type   redop    root     time   algbw   busbw  #wrong\n"
        f"{size:>12} {size // 4:>13}     float     sum      -1 {half} {half}\n"
        f"# Out of bounds values : {wrong} {'FAILED' if wrong else 'OK'}\n# Avg bus bandwidth    : {average} \n#\n"
    )
