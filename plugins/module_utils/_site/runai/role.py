"""Internal: one run of role runai."""

from __future__ import annotations

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.run import Run
from ..._helm.program import helm_for
from ..._kube.client import Kube
from ..._kube.connection import connect
from . import environments
from .platform import OnPlatform
from .settings import role_settings
from .target import Target


def install_runai(params: Object, run: Run) -> Object:
    settings = role_settings(params["variables"], run)
    is_present = settings["state"] == "present"
    if settings["engine"] == "platform":
        with connect(_platform_connection(params, settings["platform"]), run) as kube:
            platform = OnPlatform(kube, run, settings)
            if is_present:
                return platform.ensure()
            platform.remove()
        return {}
    if settings["platform"]:
        raise Failure("runai_platform is for runai_engine: platform", "set that, or remove it.")
    with connect(params, run) as kube, helm_for(kube, params["helm_binary"]) as helm:
        target = Target(kube, helm, run, settings)
        if is_present:
            return _ensure(kube, target)
        _remove(kube, target)
    return {}


def _ensure(kube: Kube, target: Target) -> Object:
    settings, run = target.settings, target.run
    name, teams, least = settings["cluster_name"] or "runai", settings["teams"], settings["min_gpu_nodes"]
    if settings["environment"] == "host":
        return environments.ensure_host(kube, target)
    if settings["environment"] == "registration":
        return environments.ensure_registration(kube, run, settings, name)
    if settings["environment"] == "dedicated":
        return environments.ensure_dedicated(target, name, teams, least_nodes=least)
    with connect({"kubeconfig": settings["host_kubeconfig"], "context": settings["host_context"]}, run) as host:
        if host.configuration.host == kube.configuration.host:
            raise Failure("the tenant and the host are one cluster", "set runai_kubeconfig and runai_host_kubeconfig.")
        on_host_nodes = settings["on_host_nodes"]
        return environments.ensure_tenant(host, target, name, teams, on_host_nodes=on_host_nodes, least_nodes=least)


def _remove(kube: Kube, target: Target) -> None:
    settings = target.settings
    name = settings["cluster_name"] or "runai"
    if settings["environment"] == "host":
        environments.remove_host(kube, target)
    elif settings["environment"] == "registration":
        environments.remove_registration(kube, target.run, name, settings["timeout"], has_left=False)
    elif settings["environment"] == "dedicated":
        environments.remove_dedicated(kube, target, name)
    else:
        environments.remove_tenant(target)


def _platform_connection(params: Object, platform: Object) -> Object:
    """Return connection options for the Platform's address, or else for its cluster, which serves its API too."""
    if not platform.get("host"):
        return params
    host = platform["host"].strip().removeprefix("https://").rstrip("/").removesuffix("/kubernetes/management")
    url = f"https://{host}/kubernetes/management"
    return {"host": url, "api_key": platform["access_key"], "ca_cert": platform["ca_cert"]}
