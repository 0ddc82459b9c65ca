"""Internal: a tenant's applications. They install in order, and a later one may take an earlier one's outputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from ..._core.data import Object, merge, nest
from ..._core.errors import Failure, about, suggestion
from ..._core.operation import secret_values
from ..._core.run import Deadline, Run
from ..._helm.program import Helm, helm_for
from ..._kube.client import Kube
from ..._kube.connection import connect
from ..._stack.api import ensure_stack, load_stack, remove_stack
from ..._stack.report import Report
from ..._stack.request import STACK_OPTIONS
from ..._stack.stack import Stack
from ..._stack.state import instance_names
from ..._systems.vcluster.access import tenant_connection
from ..input.request import TenantRequest
from ..input.tenant import Tenant

_LONGEST_REMOVAL_SECONDS = 120
_RETRY_SECONDS = 3


def check_stacks(helm: Helm | None, run: Run, request: TenantRequest, tenant: Tenant) -> None:
    """Read every stack before anything is installed; with Helm, render it too."""
    earlier: dict[str, Report] = {}
    for entry in tenant.spec["stacks"]:
        run.conceal(*secret_values(STACK_OPTIONS, entry))
        with about(f"stack {entry['name']} of tenant_stacks"):
            if entry["name"] in earlier:
                raise Failure("it is listed twice", "give each entry its own name.")
            stack = _load(request, entry, earlier)
            if helm:
                ensure_stack(None, helm, run.rehearsal(), stack)
        sensitive = [name for name, output in stack.published.items() if output.sensitive]
        earlier[entry["name"]] = Report(entry["name"], "Pending", sensitive=sensitive, unknown=list(stack.published))


def ensure_stacks(inside: Kube | None, helm: Helm, run: Run, request: TenantRequest, tenant: Tenant) -> Object:
    """Without a client, this plans for a cluster that does not exist yet."""
    earlier: dict[str, Report] = {}
    for entry in tenant.spec["stacks"]:
        with about(f"stack {entry['name']} of tenant_stacks"):
            earlier[entry["name"]] = ensure_stack(inside, helm, run, _load(request, entry, earlier))
    return {name: {"phase": report.phase, "outputs": report.result()["outputs"]} for name, report in earlier.items()}


def remove_stacks(host: Kube, run: Run, request: TenantRequest, kubeconfig: Object, listed: list[str]) -> None:
    """Last first, so that their hooks can clean up elsewhere. Bounded and best-effort: the tenant controls this API."""
    deadline = Deadline(min(request.settings["timeout"] / 4, _LONGEST_REMOVAL_SECONDS))

    def stop_when_overdue() -> None:
        if not deadline.remaining:
            raise Failure(f"the {deadline.seconds:g} s for removing stacks are up.")

    with _best_effort(run, request, "its stacks"), ExitStack() as exits:
        inside = exits.enter_context(connect(tenant_connection(host, kubeconfig), run))
        helm = exits.enter_context(helm_for(inside, request.helm_binary))
        inside.recovery_seconds, inside.before_write = _RETRY_SECONDS, stop_when_overdue
        found = instance_names(inside)
        for name in [*(name for name in found if name not in listed), *reversed(listed)]:
            if name in found and deadline.remaining:
                with _best_effort(run, request, f"stack {name}"):
                    remove_stack(inside, helm, run, name, deadline)


def _load(request: TenantRequest, entry: Object, earlier: Mapping[str, Report]) -> Stack:
    handed, unknown, sensitive = {}, [], []
    for parameter, source in (entry["parameters_from"] or {}).items():
        name, __, output = str(source).partition(".")
        what = f"parameters_from.{parameter} is {source!r}, but"
        if name not in earlier:
            raise Failure(
                f"{what} no earlier stack is named {name}", f"write STACK.OUTPUT. {suggestion(name, earlier)}"
            )
        report = earlier[name]
        if output in report.outputs:
            handed[parameter] = report.outputs[output]
        elif output in report.unknown:
            unknown.append(parameter)
        else:
            raise Failure(
                f"{what} {name} publishes no such output.", suggestion(output, [*report.outputs, *report.unknown])
            )
        if output in report.sensitive:
            sensitive.append(parameter)
    parameters = merge(entry["parameters"] or {}, nest(handed))
    options = {**entry, "src": [request.locate(path) for path in entry["src"]], "parameters": parameters}
    return load_stack(options, unknown=unknown, sensitive=sensitive)


@contextmanager
def _best_effort(run: Run, request: TenantRequest, what: str) -> Iterator[None]:
    try:
        yield
    # Any error, since the tenant can also corrupt the state that is read here.
    except Exception as error:
        run.warn(f"Tenant {request.name}: could not remove {what} first, and goes on without: {error}")
