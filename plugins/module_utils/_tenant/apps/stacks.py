"""Internal: a tenant's applications. They install in order, and a later one may take an earlier one's outputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from ..._core.data import Object, merge, nest
from ..._core.errors import Failure, about, suggestion
from ..._core.input import list_of, options
from ..._core.operation import secret_values
from ..._core.run import Deadline, Run, Subject
from ..._core.secrecy import hiding, private_texts
from ..._core.stored import Damaged
from ..._helm.program import Helm, helm_for
from ..._kube.client import Kube
from ..._kube.connection import connect
from ..._stack.api import ensure_stack, load_stack, remove_stack
from ..._stack.report import Report
from ..._stack.request import STACK_OPTIONS
from ..._stack.stack import Stack
from ..._stack.state import instance_names
from ..._state.claim import Claim
from ..._state.spec import TenantSpec
from ..._state.tenant_record import read_record
from ..._systems.vcluster.access import exported_kubeconfig, is_addressable, published_kubeconfig, tenant_connection
from ..checks import STACKS
from ..input.request import TenantRequest
from ..input.tenant import Tenant
from ..job import Offboarding, Onboarding
from ..layer import Layer
from ..remote_steps import MACHINES

_LONGEST_REMOVAL_SECONDS = 120
_RETRY_SECONDS = 3
_ENTRY = {**STACK_OPTIONS, "src": {**STACK_OPTIONS["src"], "required": True}, "parameters_from": {"type": "dict"}}


class Stacks(Layer):
    variables = {"stacks": list_of(options(_ENTRY))}
    audit = STACKS

    def needs_api(self, spec: TenantSpec) -> bool:
        return bool(spec.stacks)

    def check(self, job: Onboarding) -> None:
        if job.run.check_mode:
            _check_stacks(None if job.stored else job.helm, job.run, job.request, job.tenant)

    def ensure_inside(self, job: Onboarding, inside: Kube | None) -> None:
        earlier: dict[str, Report] = {}
        # A template need not declare a parameter as a password, so hide here what the record's diff hides.
        entries = [*job.spec.stacks, *(job.stored.spec.stacks if job.stored else ())]
        private = private_texts([entry.get("parameters") for entry in entries])
        for entry in job.spec.stacks:
            with about(f"stack {entry['name']} of tenant_stacks"), hiding(job.run, private):
                report = ensure_stack(inside, job.helm, job.run, _load(job.request, entry, earlier))
            earlier[entry["name"]] = report
            job.stacks[entry["name"]] = {"phase": report.phase, "outputs": report.result()["outputs"]}

    def remove_inside(self, job: Offboarding, claim: Claim) -> None:
        kube, run, namespace = job.kube, job.run, job.request.namespace
        kubeconfig, stacks = published_kubeconfig(kube, job.name, namespace), _stack_names(kube, run, job.name)
        endpoint = kubeconfig and kubeconfig["clusters"][0]["cluster"]["server"]
        if claim.paused and stacks:
            run.warn(f"Tenant {job.name} is paused, so its stacks go with its cluster, and are not uninstalled first.")
        elif endpoint and is_addressable(endpoint) and MACHINES not in job.remote.done:
            if run.check_mode:
                for name in reversed(stacks):
                    run.change(Subject("stack", name), {"name": name}, None, destroys=True)
            elif admin := exported_kubeconfig(kube, run, job.name, namespace, endpoint):
                _remove_stacks(kube, run, job.request, admin, stacks)


def _check_stacks(helm: Helm | None, run: Run, request: TenantRequest, tenant: Tenant) -> None:
    """Read every stack before anything is installed; with Helm, render it too."""
    earlier: dict[str, Report] = {}
    for entry in tenant.spec.stacks:
        run.conceal(*secret_values(STACK_OPTIONS, entry))
        with about(f"stack {entry['name']} of tenant_stacks"):
            if entry["name"] in earlier:
                raise Failure("it is listed twice", "give each entry its own name.")
            stack = _load(request, entry, earlier)
            if helm:
                ensure_stack(None, helm, run.rehearsal(), stack)
        sensitive = [name for name, output in stack.published.items() if output.sensitive]
        earlier[entry["name"]] = Report(entry["name"], "Pending", sensitive=sensitive, unknown=list(stack.published))


def _remove_stacks(host: Kube, run: Run, request: TenantRequest, kubeconfig: Object, listed: list[str]) -> None:
    """Uninstall stacks last first, so hooks can clean up outside. Timed and best-effort: the tenant runs this API."""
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
    # Catch any error, since the tenant can also corrupt the state that is read here.
    except Exception as error:
        run.warn(f"Tenant {request.name}: could not remove {what} first, and goes on without: {error}")


def _stack_names(kube: Kube, run: Run, name: str) -> list[str]:
    try:
        record = read_record(kube, name)
    except Damaged as damage:
        run.warn(f"{damage.where} is damaged, so the order of the tenant's stacks is not known.")
        return []
    return [entry["name"] for entry in record.spec.stacks] if record else []
