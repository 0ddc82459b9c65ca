"""Internal: keep a tenant's page as a file beside its kubeconfig."""

from __future__ import annotations

from pathlib import Path

from ..._core.files import write_file
from ..._core.run import Subject
from ..access.kubeconfig_file import keeps_files
from ..access.kubeconfig_owner import foreign_server
from ..job import Job, Offboarding, Onboarding
from ..layer import Layer
from .facts import facts_of
from .page import MARK, page_of


class PageFile(Layer):
    """The layer of the file. The audit checks the page's copy in the tenant's cluster, which Policies writes."""

    def publish(self, job: Onboarding) -> None:
        is_planned = job.run.check_mode and job.request.settings["wait"]
        if not keeps_files(job.request):
            _remove_page(job)
        elif job.access.kubeconfig or is_planned:
            _write_page(job, page_of(facts_of(job)))

    def remove(self, job: Offboarding) -> None:
        if job.claim or job.owns_namespace:
            _remove_page(job)


def page_path(kubeconfig: Path) -> Path:
    return kubeconfig.with_suffix(".md")


def _write_page(job: Job, page: str) -> None:
    path = page_path(job.request.kubeconfig_path)
    present = _text_of(path)
    if path.exists() and not present.startswith(MARK):
        job.run.warn(f"{path} is someone else's file, so tenant {job.name} gets no page there; rename it.")
    elif present != page:
        before = {"page": "(outdated)"} if present else None
        if job.run.change(Subject("file", str(path)), before, {"page": "(current)"}):
            write_file(path, page.encode())


def _remove_page(job: Job) -> None:
    """Delete the page, unless the kubeconfig beside it shows that both are another host's."""
    kubeconfig = job.request.kubeconfig_path
    path = page_path(kubeconfig)
    is_own = _text_of(path).startswith(MARK) and not foreign_server(job.kube, job.request, kubeconfig)
    if is_own and job.run.change(Subject("file", str(path)), {"page": "(current)"}, None):
        path.unlink()


def _text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
