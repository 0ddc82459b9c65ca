"""Internal: the module behind a role that installs a chart. It runs before the role's Stack, and again after it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Callable

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.input import Reader
from ..._core.operation import Operation
from ..._core.run import Deadline, Run
from ..._helm.release import find_release
from ..._kube.client import Kube
from ..._kube.compare import drift
from ..._kube.connection import CONNECTION_OPTIONS, connect
from ..._kube.ensure import Patch, ensure_patched
from ..._kube.kinds import Kind
from ..._kube.objects import annotations_of, name_of
from ..._kube.wait import Wait
from .variables import RoleVariables, read_role_variables

STEP_OPTIONS: Object = {
    **CONNECTION_OPTIONS,
    "step": {"type": "str", "choices": ["before", "after"], "required": True},
    "variables": {"type": "dict", "required": True},
    "stack_changed": {"type": "bool", "default": False},
}


def install_operation(
    role: str,
    subject: str,
    readers: Mapping[str, Reader],
    before: Callable[[Kube, Run, RoleVariables], Object],
    after: Callable[[Kube, Run, RoleVariables, bool], Object],
) -> Operation:
    def perform(params: Object, run: Run) -> Object:
        settings = read_role_variables(role, readers, params["variables"])
        settings.check_confirmed()
        with connect(params, run) as kube:
            if params["step"] == "before":
                return before(kube, run, settings)
            return after(kube, run, settings, params["stack_changed"])

    return Operation(STEP_OPTIONS, perform, subject=subject)


def check_is_of_release(settings: RoleVariables, found: list[Object]) -> None:
    """A second operator beside someone else's would fight it over the same objects."""
    ours = {f"meta.helm.sh/release-{key}": settings.release for key in ("name", "namespace")}
    for item in found:
        if not ours.items() <= annotations_of(item).items():
            raise Failure(
                f"{item['kind']} {name_of(item)} belongs to another installation than Helm release "
                f"{settings.release}/{settings.release}",
                "uninstall that one, or leave this role out.",
            )


def restore_spec(kube: Kube, run: Run, settings: RoleVariables, kind: Kind) -> None:
    """Also after a Stack that changed nothing: it accepts a field that was edited or dropped while it came up."""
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
    """Wait until there has been no problem for so long. Check mode only looks, and only at what it would not change."""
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
