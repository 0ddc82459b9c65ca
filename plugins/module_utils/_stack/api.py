"""Internal: the one entry point to the native engine, for modules, roles and tenants alike."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from .._core import input as read
from .._core.errors import Failure
from .._core.names import check_dns_label
from .._core.operation import secret_values
from .._core.run import Deadline, Run
from .._helm.program import Helm
from .._kube.client import Kube
from . import native
from .documents import Document, read_documents
from .on_platform.objects import TEMPLATE_RESOURCES
from .removal import remove_instance
from .report import Report
from .request import STACK_OPTIONS, stack_request
from .stack import Library, Stack, build_stack, check_references

REMOVAL_SECONDS = 1800


def load_stack(
    options: Mapping[str, Any],
    *,
    unknown: Collection[str] = (),
    sensitive: Collection[str] = (),
    kube: Kube | None = None,
) -> Stack:
    """Read and check a Stack from the options of stack_instance, without Helm or a cluster.

    `unknown` names parameters whose values are not known yet; such a Stack can be planned, but not installed.
    `sensitive` names parameters to hide like passwords. With `kube`, a template_ref without src is read from there.
    The Stack has `parameters` (each with a `variable`) and `published` (by name, each with `sensitive`).
    """
    given = {name: value for name, value in options.items() if name in STACK_OPTIONS}
    request = stack_request(read.options(STACK_OPTIONS)("the Stack", given))
    if request.src:
        documents = read_documents(request.src)
    elif request.template_ref and kube:
        found = [item for kind in TEMPLATE_RESOURCES.values() for item in kube.find(kind)]
        documents = [Document(item, "in the cluster") for item in found]
    else:
        raise Failure("it has no template", "set src to the Stack's file or folder.")
    stack = build_stack(request, Library(documents), unknown, sensitive)
    check_references(stack)
    return stack


def ensure_stack(kube: Kube | None, helm: Helm, run: Run, stack: Stack) -> Report:
    """Bring an instance to Healthy, or raise. In check mode, plan that.

    Without a client, it plans for a cluster that does not exist yet, and any cluster's Helm will do.
    """
    run.conceal(*secret_values(STACK_OPTIONS, vars(stack.request)))
    if kube is None:
        return native.plan_new(helm, run, stack)
    if stack.unknown and not run.check_mode:
        raise Failure(f"parameters {', '.join(sorted(stack.unknown))} have no value yet.")
    return native.ensure(kube, helm, run, stack)


def remove_stack(
    kube: Kube,
    helm: Helm,
    run: Run,
    name: str,
    deadline: Deadline,
    parallelism: int = 10,
    confirmed: Collection[str] = (),
) -> list[str]:
    """Remove an instance with all its tasks, dependents first. It needs no template.

    Of the objects that upgrades kept, only the confirmed ones go. The names of the others are returned.
    """
    return remove_instance(kube, helm, run, check_dns_label("name", name), deadline, parallelism, confirmed)


def warn_of_leftovers(run: Run, name: str, kept: list[str]) -> None:
    if kept:
        run.warn(f"Stack {name} leaves {', '.join(kept)}, which an upgrade kept; delete each by hand.")
