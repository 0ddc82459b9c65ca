"""Internal: install or remove a role's chart, between the role's own steps."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Callable

from ..._core.data import Object, merge
from ..._core.errors import Failure
from ..._core.run import Deadline, Run
from ..._helm.program import helm_for
from ..._helm.release import find_release
from ..._kube.client import Kube
from ..._kube.compare import drift
from ..._kube.connection import connect
from ..._kube.ensure import Patch, ensure_applied, ensure_namespace, ensure_patched
from ..._kube.kinds import NAMESPACE, Kind
from ..._kube.objects import annotations_of, name_of
from ..._kube.wait import Wait
from ..._stack.api import REMOVAL_SECONDS, ensure_stack, load_stack, remove_stack, warn_of_leftovers
from ..._stack.stack import Stack
from .variables import RoleVariables

_PRIVILEGED = {"pod-security.kubernetes.io/enforce": "privileged"}


@dataclass(frozen=True)
class Installer:
    """The steps of a role whose Stack has one chart. Calling it installs or removes that chart."""

    read: Callable[[Mapping[str, Any]], RoleVariables]
    prepare: Callable[[Kube, Run, RoleVariables], Object]
    """Checks and prepares the cluster, and returns the Stack's override for the chart."""
    finish: Callable[[Kube, Run, RoleVariables, bool], Object] = lambda kube, run, settings, has_changed: {}
    """Runs after the Stack, is told whether that changed, and returns the task's result."""
    version_prefix: str = "v"

    def __call__(self, params: Object, run: Run) -> Object:
        settings = self.read(params["variables"])
        run.conceal(settings["chart"].get("password"))
        with connect(params, run) as kube, helm_for(kube, params["helm_binary"]) as helm:
            override = self.prepare(kube, run, settings)
            with run.part() as stack_run:
                if settings.is_present:
                    ensure_stack(kube, helm, stack_run, self._stack(settings, Path(params["src"]), override))
                else:
                    kept = remove_stack(kube, helm, stack_run, settings.release, Deadline(REMOVAL_SECONDS))
                    warn_of_leftovers(run, settings.release, kept)
            with run.part() as last_run:
                return self.finish(kube, last_run, settings, bool(stack_run.changes))

    def _stack(self, settings: RoleVariables, folder: Path, override: Object) -> Stack:
        chart = {**settings["chart"], "version": self.version_prefix + settings["version"]}
        values = merge(override["values"], settings["values"])
        options = {
            "name": settings.release,
            "src": [str(folder / "stack.yaml")],
            "adopt": settings["adopt"],
            "task_timeout": f"{settings['timeout']}s",
            "overrides": [{"task": "chart", **override, "chart": chart, "values": values}],
        }
        return replace(load_stack(options), own_values=override["values"])


def check_is_of_release(settings: RoleVariables, found: list[Object]) -> None:
    """Refuse objects of another installation, since a second operator would fight it over them."""
    ours = {f"meta.helm.sh/release-{key}": settings.release for key in ("name", "namespace")}
    for item in found:
        if not ours.items() <= annotations_of(item).items():
            raise Failure(
                f"{item['kind']} {name_of(item)} belongs to another installation than Helm release "
                f"{settings.release}/{settings.release}",
                "uninstall that one, or leave this role out.",
            )


def ensure_privileged_namespace(kube: Kube, run: Run, name: str) -> None:
    is_new = not kube.get(NAMESPACE, name)
    ensure_namespace(kube, run, name, _PRIVILEGED)
    if not is_new:
        ensure_applied(kube, run, NAMESPACE, NAMESPACE.new(name, metadata={"labels": _PRIVILEGED}))


def restore_spec(kube: Kube, run: Run, settings: RoleVariables, kind: Kind) -> None:
    """Reset the specs to the release's. Call it even if the Stack is unchanged: that accepts edits made at startup."""
    release = find_release(kube, settings.release, settings.release)

    def plan(manifest: Object, live: Object) -> Patch | None:
        sides = live and drift(kind.new(name_of(manifest), spec=manifest["spec"]), live)
        return Patch(*sides, {"spec": manifest["spec"]}) if sides else None

    for manifest in release.manifests if release else []:
        if manifest["kind"] == kind.name:
            ensure_patched(kube, run, kind, name_of(manifest), partial(plan, manifest))


def await_health(
    run: Run,
    goal: str,
    deadline: Deadline,
    problems: Callable[[], list[str]],
    explain: Callable[[], str],
    *,
    is_changing: bool,
    settle_seconds: float = 0,
) -> bool:
    """Wait until no problem shows for `settle_seconds`. Check mode looks once, and only if nothing would change."""
    if run.check_mode:
        found = [] if is_changing else problems()
        if found:
            run.warn(f"A real run would wait for {goal}: {'; '.join(found)}.")
        return not is_changing and not found
    settled: list[Deadline] = []

    def missing() -> str | None:
        if found := problems():
            settled.clear()
            return "; ".join(found)
        if not settled:
            settled.append(Deadline(settle_seconds if is_changing else 0))
        is_settling = settled[0].remaining and deadline.remaining
        return f"it looks healthy, and must stay so for {settle_seconds:g} s" if is_settling else None

    Wait(run, goal, deadline, explain).poll(missing, longest_pause=1)
    return True
