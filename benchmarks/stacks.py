"""How close a Stack comes to its critical path, and what a second run costs."""

import json
import os
import subprocess
import time
import uuid
from functools import cache
from pathlib import Path
from statistics import median
from typing import NamedTuple

from lab import Lab

from .measuring import new_bench

TASKS = {
    "network": (2, []),
    "storage": (10, []),
    "certs": (3, []),
    "ingress": (9, ["network"]),
    "secrets": (2, ["certs"]),
    "database": (3, ["storage"]),
    "queue": (4, ["secrets"]),
    "identity": (2, ["ingress", "certs"]),
    "metrics": (8, ["database"]),
    "api": (3, ["database", "identity"]),
    "workers": (10, ["queue"]),
    "portal": (5, ["api"]),
}
"""The seconds that each task's pod takes to start, and the tasks that it depends on."""


@cache
def finish(task: str) -> int:
    seconds, dependencies = TASKS[task]
    return seconds + max(map(finish, dependencies), default=0)


@cache
def wave(task: str) -> int:
    return 1 + max(map(wave, TASKS[task][1]), default=0)


def seconds_in_waves() -> int:
    return sum(max(TASKS[task][0] for task in TASKS if wave(task) == number) for number in set(map(wave, TASKS)))


def stack_task(name: str, namespace: str) -> dict[str, object]:
    seconds, dependencies = TASKS[name]
    pod = {
        "metadata": {"labels": {"app": name}, "annotations": {"lab.gpufleet.io/start-seconds": str(seconds)}},
        "spec": {"containers": [{"name": "main", "image": "{{ .Values.image }}"}]},
    }
    spec = {"selector": {"matchLabels": {"app": name}}, "template": pod}
    manifest = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}
    app = {"defaultNamespace": namespace, "config": {"manifests": json.dumps(manifest, indent=1)}}
    return {"name": name, "dependsOn": dependencies, "app": {"template": {"spec": app}}}


def timed(lab: Lab, folder: Path, task: dict[str, object]) -> float:
    """The wall time of ansible-playbook with one task, its own start included."""
    playbook = folder / "play.yml"
    playbook.write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": [task]}]))
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("K8S_", "KUBERNETES_"))}
    start = time.monotonic()
    done = subprocess.run(
        ["ansible-playbook", str(playbook)],
        env={**inherited, **lab.env},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    return time.monotonic() - start


def writes(lab: Lab) -> int:
    # The API server logs a request just after it has answered.
    time.sleep(1)
    events = map(json.loads, lab.audit_log.read_text().splitlines())
    return sum(event["verb"] not in ("get", "list", "watch") for event in events)


class Round(NamedTuple):
    empty: float
    first: float
    second: float
    second_writes: int


def measure(lab: Lab, folder: Path) -> Round:
    name = f"bench-{uuid.uuid4().hex[:6]}"
    spec = {
        "parameters": [{"variable": "image", "defaultValue": "example"}],
        "tasks": [stack_task(task, name) for task in TASKS],
    }
    template = {"apiVersion": "management.loft.sh/v1", "kind": "StackTemplate", "metadata": {"name": name}}
    (folder / "stack.yaml").write_text(json.dumps({**template, "spec": spec}))
    install = {"name": name, "src": "stack.yaml"}

    first = timed(lab, folder, {"gpufleet.tenancy.stack_instance": install})
    before = writes(lab)
    second = timed(lab, folder, {"gpufleet.tenancy.stack_instance": install})
    empty = timed(lab, folder, {"ansible.builtin.debug": {}})
    written = writes(lab) - before
    timed(lab, folder, {"gpufleet.tenancy.stack_instance": {**install, "state": "absent"}})
    return Round(empty, first, second, written)


def spread(seconds: list[float]) -> str:
    return f"{median(seconds):5.1f} s ({min(seconds):4.1f} to {max(seconds):4.1f})"


def report(rounds: list[Round]) -> None:
    critical, waves = max(map(finish, TASKS)), seconds_in_waves()
    empty, first, second, written = map(list, zip(*rounds, strict=True))
    print(f"{len(TASKS)} tasks on {os.cpu_count()} cores, medians of {len(rounds)} rounds")
    print(f"The critical path is {critical} s. In waves, they would take {waves} s with no overhead.")
    print(f"one debug task  {spread(empty)}")
    print(f"first run       {spread(first)}  {median(first) / critical:.2f} times the critical path")
    print(f"second run      {spread(second)}  {median(second) / median(empty):.2f} times the debug task")
    print(f"The second runs made {sum(written)} API writes.")


def run(rounds: int) -> None:
    with new_bench() as bench:
        report([measure(bench.lab, bench.folder) for _ in range(rounds)])
