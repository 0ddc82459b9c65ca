"""Run ansible-playbook on a lab of the benchmark's own, and measure what it costs."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from lab import Lab, layout

FORKS = "--forks=10"
_SAMPLE_SECONDS = 0.25
_ANNOTATIONS = {"lab.gpufleet.io/start-seconds": "9999"}
UNSTARTED = {
    "tenant_wait": False,
    "tenant_values": {"controlPlane": {"statefulSet": {"pods": {"annotations": _ANNOTATIONS}}}},
}


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    """Wall time, Ansible's own start included."""
    cpu: float
    """The seconds of CPU of all of the run's processes. The lab's are not among them."""
    megabytes: float
    """The most that all of those processes held at once. Pages that forks share count once."""
    requests: int
    """To the host's API server, Helm's included."""
    pages: int
    """The requests that only went on with a list."""
    node_lists: int
    changed: int
    failed: int
    output: str = field(repr=False)

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.cpu:.1f} s of CPU, {self.megabytes:.0f} MB, {self.requests} requests"


class Bench:
    def __init__(self, lab: Lab, folder: Path, checkout: Path = layout.CHECKOUT) -> None:
        self.lab, self.folder, self.checkout = lab, folder, checkout
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("K8S_", "KUBERNETES_"))}
        own = {"ANSIBLE_NOCOLOR": "1", "ANSIBLE_COLLECTIONS_PATH": str(checkout / "collections")}
        self._environment = {**inherited, **lab.env, **own}

    def write(self, name: str, data: object) -> Path:
        (self.folder / name).write_text(json.dumps(data))
        return self.folder / name

    def inventory(self, hosts: Iterable[str] | Mapping[str, object], **variables: object) -> str:
        """Write an inventory of these tenants, and return the argument that names it."""
        site = {
            "tenant_chart": {"repo_url": self.lab.charts_url, "ca_cert": str(self.lab.ca_file)},
            "tenant_kubeconfig_dir": str(self.folder / "kubeconfigs"),
            "tenant_trusted": True,
            "tenant_gpus": 1,
        }
        own = hosts if isinstance(hosts, Mapping) else dict.fromkeys(hosts)
        return f"--inventory={self.write('hosts.json', {'tenants': {'vars': {**site, **variables}, 'hosts': own}})}"

    def onboard(self, names: Iterable[str], **variables: object) -> Cost:
        return self.play("onboard-tenant.yml", FORKS, self.inventory(names, **variables))

    def call(self, *command: str, stdin: str = "") -> str:
        done = subprocess.run(
            command, cwd=self.lab.dir, env=self._environment, input=stdin, capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise SystemExit(done.stdout + done.stderr)
        return done.stdout

    def play(self, *arguments: object, env: Mapping[str, str] | None = None, may_fail: bool = False) -> Cost:
        logged, start, kilobytes = self.lab.audit_log.stat().st_size, time.monotonic(), 0
        with tempfile.TemporaryFile("w+") as output, ThreadPoolExecutor(1) as waiter:
            process = subprocess.Popen(
                ["ansible-playbook", *map(str, arguments)],
                cwd=self.checkout,
                env={**self._environment, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            ending = waiter.submit(lambda: (*os.wait4(process.pid, 0), time.monotonic() - start))
            while wait([ending], _SAMPLE_SECONDS).not_done:
                kilobytes = max(kilobytes, sum(map(_kilobytes, _family(process.pid))))
            _, process.returncode, usage, seconds = ending.result()
            output.seek(0)
            text = output.read()
        changed, failed = (sum(map(int, re.findall(rf"{count}=(\d+)", text))) for count in ("changed", "failed"))
        if process.returncode and not (may_fail and failed):
            raise SystemExit(text)
        uris = self._requests_since(logged)
        firsts = [uri for uri in uris if "continue=" not in uri]
        return Cost(
            seconds=seconds,
            cpu=usage.ru_utime + usage.ru_stime,
            megabytes=max(kilobytes, usage.ru_maxrss) / 1024,
            requests=len(uris),
            pages=len(uris) - len(firsts),
            node_lists=sum(uri.startswith("/api/v1/nodes?") for uri in firsts),
            changed=changed,
            failed=failed,
            output=text,
        )

    def _requests_since(self, offset: int) -> list[str]:
        # The API server logs a request just after it has answered.
        time.sleep(0.2)
        with self.lab.audit_log.open() as log:
            log.seek(offset)
            return [json.loads(line)["requestURI"] for line in log]


def _family(root: int) -> list[int]:
    """Return a process and all of its descendants."""
    children: dict[int, list[int]] = {}
    for pid in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError):
            parent = Path("/proc", pid, "stat").read_text().rpartition(")")[2].split()[1]
            children.setdefault(int(parent), []).append(int(pid))
    family = [root]
    for pid_of_member in family:
        family.extend(children.get(pid_of_member, ()))
    return family


def _kilobytes(pid: int) -> int:
    """Return a process's proportional set size, or zero if it has ended."""
    with suppress(OSError):
        if found := re.search(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE):
            return int(found[1])
    return 0


def median(costs: Iterable[Cost]) -> Cost:
    ordered = sorted(costs)
    return ordered[len(ordered) // 2]


@contextmanager
def new_bench(checkout: Path = layout.CHECKOUT) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory(prefix="benchmark-") as scratch:
        lab = Lab(Path(scratch, "lab"))
        try:
            yield Bench(lab.up(), Path(scratch), checkout)
        finally:
            lab.down()
