"""Internal: a cluster that Run:ai's parts go into. Without a client, it plans for one that does not exist yet."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.names import OURS
from ..._core.run import Deadline, Run
from ..._core.variables import Variables
from ..._helm.program import Helm
from ..._kube.client import Kube
from ..._kube.conflicts import retry_conflicts
from ..._kube.ensure import ensure_applied, ensure_deleted, ensure_namespace
from ..._kube.kinds import NAMESPACE, SECRET
from ..._kube.objects import encoded, is_ours, secret_data
from ..._kube.wait import Wait, still_there
from ..._stack.api import ensure_stack, load_stack, remove_stack
from ..._stack.report import Report
from ..._systems.gpu_operator import health
from ..installer.steps import await_health

FILES = Path(__file__).parents[4] / "roles" / "runai" / "files"


@dataclass(frozen=True)
class Target:
    kube: Kube | None
    helm: Helm
    run: Run
    settings: Variables

    def deadline(self) -> Deadline:
        return Deadline(self.settings["timeout"])

    def ensure_stack(
        self, part: str, tasks: Collection[str], parameters: Object, checks: Collection[Object] = (), file: str = ""
    ) -> Report:
        """Install a part from the file of its name, unless another is given. A None parameter is not known yet."""
        if not FILES.is_dir():
            raise Failure(
                "role runai's Stack files are out of reach", "run with a local connection and without become."
            )
        options = {
            "name": f"runai-{part}",
            "src": [str(FILES / f"{file or part}.yaml")],
            "parameters": {name: value for name, value in parameters.items() if value is not None},
            "health_checks": list(checks),
            "adopt": self.settings["adopt"],
            "task_timeout": f"{self.settings['timeout']}s",
            "chart_repositories": self.settings["chart_repositories"],
            "overrides": [each for each in self.settings["overrides"] if each["task"] in tasks],
        }
        stack = load_stack(options, unknown=[name for name, value in parameters.items() if value is None])
        return ensure_stack(self.kube, self.helm, self.run, stack)

    def remove_stacks(self, *parts: str) -> None:
        for part in parts:
            if self.kube:
                remove_stack(self.kube, self.helm, self.run, f"runai-{part}", self.deadline())

    def ensure_namespace(self, name: str) -> None:
        if self.kube:
            ensure_namespace(self.kube, self.run, name)

    def remove_namespace(self, name: str) -> None:
        live = self.kube and self.kube.get(NAMESPACE, name)
        if self.kube and live and is_ours(live):
            ensure_deleted(self.kube, self.run, NAMESPACE, live)
            if not self.run.check_mode:
                Wait(self.run, f"namespace {name} to go", self.deadline()).watch(
                    self.kube, NAMESPACE, None, still_there, name=name
                )
        elif live:
            self.run.warn(f"Namespace {name} is not ours, so it stays, with Run:ai's Secrets and volumes in it.")

    def read_secret(self, namespace: str, name: str) -> dict[str, str]:
        live = self.kube.get(SECRET, name, namespace) if self.kube else None
        return {key: value.decode(errors="replace") for key, value in secret_data(live).items()}

    def ensure_secret(
        self, namespace: str, name: str, data: Mapping[str, str], kind: str = "Opaque", labels: Object | None = None
    ) -> None:
        if self.kube:
            ensure_applied(self.kube, self.run, SECRET, _secret(namespace, name, data, kind, labels))
        else:
            self.run.change(SECRET.subject(name, namespace), None, {"keys": sorted(data)})

    def remove_secret(self, namespace: str, name: str) -> None:
        live = self.kube and self.kube.get(SECRET, name, namespace)
        if self.kube and live and is_ours(live):
            ensure_deleted(self.kube, self.run, SECRET, live)

    def keep_secret(self, namespace: str, name: str, make: Callable[[], dict[str, str]]) -> dict[str, str]:
        """Return a Secret's data, creating it if it is missing. Concurrent runs end up with the same data."""

        def attempt() -> dict[str, str]:
            if data := self.read_secret(namespace, name):
                return data
            data = make()
            if self.kube and not self.run.check_mode:
                self.kube.create(SECRET, _secret(namespace, name, data, "Opaque"))
            self.run.change(SECRET.subject(name, namespace), None, {"keys": sorted(data)})
            return data

        return retry_conflicts(attempt)


def await_gpus(kube: Kube | None, run: Run, settings: Variables, least_nodes: int) -> None:
    """Wait for a healthy GPU Operator before installing Run:ai, which checks for its parts at startup."""
    if kube is None or (run.check_mode and not health.active_policy(kube)):
        run.warn("A real run installs Run:ai only once the GPU Operator is there and healthy.")
        return
    require_gpu_operator(kube)
    await_health(
        run,
        "the GPU Operator, which Run:ai needs",
        Deadline(settings["timeout"]),
        lambda: health.problems(health.observe(kube), least_nodes),
        lambda: health.explain(kube),
        is_changing=False,
    )


def require_gpu_operator(kube: Kube) -> None:
    if not health.active_policy(kube):
        raise Failure("Run:ai needs the GPU Operator, and there is no ClusterPolicy", "run role gpu_operator first.")


def _secret(namespace: str, name: str, data: Mapping[str, str], kind: str, labels: Object | None = None) -> Object:
    return SECRET.new(name, namespace, metadata={"labels": {**OURS, **(labels or {})}}, type=kind, data=encoded(data))
