"""Internal: the cluster's kubeconfig on the machine that runs the playbook."""

from __future__ import annotations

import base64
import contextlib
import os
from collections.abc import Collection
from pathlib import Path
from urllib.parse import urlsplit

from ...._core.data import Object, load_document
from ...._core.errors import Failure
from ...._core.run import Deadline, Run
from ...._kube.api_error import ApiError
from ...._kube.client import Kube
from ...._kube.connection import connect
from ...._kube.kubeconfig_file import clusters_in, ensure_file, remove_file
from ...._kube.wait import Wait
from ...._systems.machine.files import fingerprints
from .request import host_of

with contextlib.suppress(ImportError):
    import yaml

# A load balancer passes traffic to a new node only after some health checks.
_BALANCER_SECONDS = 60


def check_replaceable(path: Path, name: str) -> None:
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise Failure(f"cannot write the kubeconfig to {path}", "choose a file in a folder that you can write to.")
    if path.exists() and not _is_ours(path, name):
        raise Failure(f"{path} is not the kubeconfig of cluster {name} alone and would be lost", "choose another file.")


def check_same_site(path: Path, authorities: Collection[str], hosts: Collection[str]) -> None:
    """Refuse another site's file of the same cluster name. This site's has one of these CAs or of these addresses."""
    for cluster in clusters_in(path):
        server = str(cluster.get("server"))
        if urlsplit(server).hostname not in hosts and set(authorities).isdisjoint(_authorities(cluster)):
            raise Failure(
                f"{path} opens {server}, which is another site's cluster, and would be lost",
                "give each site its own site_kubeconfig, or delete the file if that cluster is gone.",
            )


def ensure_kubeconfig(run: Run, path: Path, name: str, endpoint: str, exported: str) -> None:
    """Write the exported kubeconfig with the endpoint in place of localhost, once that has worked from here."""
    check_replaceable(path, name)
    try:
        source = load_document(exported)
        user, ca = source["users"][0]["user"], source["clusters"][0]["cluster"]["certificate-authority-data"]
    except (yaml.YAMLError, LookupError, TypeError):
        raise Failure("the control plane's kubeconfig has no user or CA", "restart vcluster.service.") from None
    check_same_site(path, _authorities(source["clusters"][0]["cluster"]), [host_of(endpoint)])
    run.conceal(user.get("client-key-data"), user.get("token"))
    kubeconfig: Object = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": {"server": f"https://{endpoint}", "certificate-authority-data": ca}}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    }
    if not run.check_mode:
        try:
            with connect({"kubeconfig": kubeconfig}, run) as kube:
                Wait(run, endpoint, Deadline(_BALANCER_SECONDS)).poll(lambda: _transient_error(kube))
        except Failure as failure:
            raise Failure(f"{failure} vcluster_standalone_endpoint must pass TCP from here to port 8443.") from None
    ensure_file(run, path, kubeconfig)


def remove_kubeconfig(run: Run, path: Path, name: str) -> None:
    if path.is_file() and _is_ours(path, name):
        remove_file(run, path)


def _authorities(cluster: Object) -> list[str]:
    try:
        return fingerprints(base64.b64decode(cluster["certificate-authority-data"]).decode())
    except (KeyError, TypeError, ValueError):
        return []


def _transient_error(kube: Kube) -> str | None:
    try:
        kube.request("GET", "/api", retry=False)
    except ApiError as error:
        if not error.is_transient:
            raise
        return str(error)
    return None


def _is_ours(path: Path, name: str) -> bool:
    try:
        return [cluster["name"] for cluster in load_document(path.read_bytes())["clusters"]] == [name]
    except (yaml.YAMLError, LookupError, TypeError):
        return not path.stat().st_size
