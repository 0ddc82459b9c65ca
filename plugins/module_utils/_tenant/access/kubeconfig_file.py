"""Internal: a tenant's kubeconfigs on the machine that runs the playbook, whose disk may be ephemeral."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

from ..._core.data import Object, to_yaml
from ..._core.errors import Failure
from ..._core.files import write_file
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.kubeconfig_file import ensure_file, remove_file
from ..._systems.vcluster.access import published_kubeconfig
from ..input.request import TenantRequest
from ..remote_steps import MACHINES, RemoteSteps
from .kubeconfig_owner import foreign_server, with_host


def login_path(request: TenantRequest) -> Path:
    return request.kubeconfig_path.with_suffix(".login.yaml")


def check_can_deliver(kube: Kube, request: TenantRequest, *, is_needed: bool, authority: str = "") -> None:
    """Refuse a kubeconfig path that is unsafe to write. With `is_needed`, a temporary file is needed anyway."""
    path = request.kubeconfig_path
    if _opens(path, kube.configuration.host):
        raise Failure(f"{path} is the host cluster's kubeconfig", "choose another name or tenant_kubeconfig_dir.")
    if not keeps_files(request) and not is_needed:
        return
    folder = next(parent for parent in path.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK) or path.is_dir():
        raise Failure(f"cannot write {path}", "set tenant_kubeconfig_dir to a folder that you can write to.")
    for each in (path, login_path(request)):
        _check_is_own(kube, request, each, authority)


def deliver_file(kube: Kube, run: Run, request: TenantRequest, path: Path, kubeconfig: Object) -> None:
    if keeps_files(request):
        if not run.check_mode:
            # Another host's run may have written it since this one began.
            _check_is_own(kube, request, path)
        ensure_file(run, path, with_host(kube, kubeconfig))


def remove_own_file(kube: Kube, run: Run, request: TenantRequest, path: Path) -> None:
    if server := foreign_server(kube, request, path):
        run.warn(f"{path} opens {server}, which is not this host's tenant {request.name}, so the file stays.")
    else:
        remove_file(run, path)


def with_lasting_paths(kube: Kube, run: Run, request: TenantRequest, remote: RemoteSteps, tenant: Object) -> Object:
    """Return the result without paths to files that are not kept. Write a temporary one for the machine plays."""
    if keeps_files(request):
        return tenant
    if remote.pending and not run.check_mode:
        if MACHINES in remote.pending and (kubeconfig := published_kubeconfig(kube, request.name, request.namespace)):
            write_file(request.kubeconfig_path, to_yaml(with_host(kube, kubeconfig)).encode())
        return tenant
    if MACHINES in remote.done and not run.check_mode:
        remove_own_file(kube, Run(), request, request.kubeconfig_path)
    for path in filter(Path.is_file, (request.kubeconfig_path, login_path(request))):
        run.warn(f"{path} is no longer kept up to date, but may still open the cluster; delete it.")
    login = {"login": {**tenant["login"], "kubeconfig_path": None}} if tenant.get("login") else {}
    return {**tenant, "kubeconfig_path": None, **login}


def login_command(login: Object, namespace: str, file: str) -> str:
    """Return the shell command that selects a kubeconfig. If no file is kept, it first saves the Secret as `file`."""
    if login["kubeconfig_path"]:
        return f"export KUBECONFIG={shlex.quote(login['kubeconfig_path'])}"
    secret = f"--namespace {namespace} {login['kubeconfig_secret']}"
    fetch = f"kubectl get secret {secret} --output jsonpath={{.data.config}} | base64 --decode"
    return f"(umask 077; {fetch} > {file}) && export KUBECONFIG={file}"


def _check_is_own(kube: Kube, request: TenantRequest, path: Path, authority: str = "") -> None:
    if server := foreign_server(kube, request, path, authority):
        raise Failure(
            f"{path} opens {server}, which is not this host's tenant {request.name}, and would be lost",
            "give each host its own tenant_kubeconfig_dir, or delete the file if that cluster is gone.",
        )


def _opens(path: Path, server: str) -> bool:
    return path.is_file() and server in path.read_text(errors="replace").split()


def keeps_files(request: TenantRequest) -> bool:
    return bool(request.settings["kubeconfig_delivery"] == "file")
