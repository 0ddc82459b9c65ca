"""A lab of the benchmark's own, and the cost of one ansible-playbook on it."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lab import Lab, layout


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    """Wall time, Ansible's own start included."""
    requests: int
    """To the host's API server, Helm's included."""
    writes: int
    megabytes: float
    """The largest process."""
    changed: int


class Bench:
    def __init__(self, lab: Lab, folder: Path) -> None:
        self.lab, self.folder = lab, folder
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("K8S_", "KUBERNETES_"))}
        self._environment = {**inherited, **lab.env, "ANSIBLE_NOCOLOR": "1"}

    def write(self, name: str, data: object) -> Path:
        (self.folder / name).write_text(json.dumps(data))
        return self.folder / name

    def call(self, *command: str, stdin: str = "") -> str:
        done = subprocess.run(command, env=self._environment, input=stdin, capture_output=True, text=True, check=False)
        if done.returncode:
            raise SystemExit(done.stdout + done.stderr)
        return done.stdout

    def play(self, *arguments: object, env: Mapping[str, str] | None = None) -> Cost:
        logged, start = self.lab.audit_log.stat().st_size, time.monotonic()
        with tempfile.TemporaryFile("w+") as output:
            process = subprocess.Popen(
                ["ansible-playbook", *map(str, arguments)],
                cwd=layout.CHECKOUT,
                env={**self._environment, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds, process.returncode = time.monotonic() - start, status
            output.seek(0)
            text = output.read()
        if status:
            raise SystemExit(text)
        verbs = self._verbs_since(logged)
        writes = sum(verb not in ("get", "list", "watch") for verb in verbs)
        changed = sum(map(int, re.findall(r"changed=(\d+)", text)))
        return Cost(seconds, len(verbs), writes, usage.ru_maxrss / 1024, changed)

    def _verbs_since(self, offset: int) -> list[str]:
        # The API server logs a request just after it has answered.
        time.sleep(0.5)
        with self.lab.audit_log.open() as log:
            log.seek(offset)
            return [json.loads(line)["verb"] for line in log]


def median(costs: list[Cost]) -> Cost:
    return sorted(costs)[len(costs) // 2]


@contextmanager
def new_bench() -> Iterator[Bench]:
    with tempfile.TemporaryDirectory(prefix="benchmark-") as scratch:
        lab = Lab(Path(scratch, "lab"))
        try:
            yield Bench(lab.up(), Path(scratch))
        finally:
            lab.down()
