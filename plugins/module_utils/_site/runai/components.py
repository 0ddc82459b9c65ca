"""Internal: install and remove Run:ai's components in a registered cluster."""

from __future__ import annotations

from dataclasses import replace

from ..._core.data import Object, dig
from ..._helm.release import find_release
from ..._systems.runai.client import Client
from ..._systems.runai.clusters import new_bootstrap_token
from ..._systems.runai.versions import is_open_source
from .plane import COMPONENTS, Plane
from .target import Target

_TASKS = ["prometheus", "cluster"]


def ensure_components(
    target: Target, plane: Plane, api: Client | None, uid: str, client_secret: str, more: Object
) -> None:
    """Install the components. In check mode, the client, the UID and the secret may be missing."""
    plane.ensure_secrets(target, COMPONENTS)
    parameters = {
        "version": plane.version,
        "domain": plane.domain or None,
        "ownAuthority": bool(plane.authority),
        "uid": uid or None,
        **more,
    }
    if is_open_source(plane.version):
        _ensure_with_token(target, api, uid, {**parameters, "pullSecret": bool(plane.registry_login)})
    else:
        started = _started("runai-operator", "engine-operator", "runai-scheduler-default")
        target.ensure_stack("cluster", _TASKS, {**parameters, "clientSecret": client_secret or None}, started)
    plane.remove_unused_login(target, COMPONENTS)


def remove_components(target: Target) -> None:
    target.remove_stacks("cluster")
    target.remove_namespace(COMPONENTS)


def _ensure_with_token(target: Target, api: Client | None, uid: str, parameters: Object) -> None:
    """Install version 3, whose hooks log in with a token of two hours. Ask for a new one only if Helm will run."""

    def ensure(where: Target, token: str | None) -> list[Object]:
        where.run.conceal(token)
        given = {**parameters, "bootstrapToken": token}
        return where.ensure_stack("cluster", _TASKS, given, _started("runai-operator"), file="cluster-3").tasks

    release = target.kube and find_release(target.kube, "runai-cluster", COMPONENTS)
    token = str(dig(release.values, "controlPlane.bootstrapToken", "")) if release else ""
    if api and not target.run.check_mode:
        planned = ensure(replace(target, run=target.run.rehearsal()), token) if token else []
        if not any((task["name"], task["action"]) == ("cluster", "unchanged") for task in planned):
            token = new_bootstrap_token(api, target.run, uid, parameters["version"])
    ensure(target, token or None)


def _started(*deployments: str) -> list[Object]:
    """Return health checks for Deployments, since Run:ai's operator goes on starting parts after Helm has ended."""
    check = {"task": "cluster", "api_version": "apps/v1", "kind": "Deployment"}
    return [{**check, "name": name, "condition": "status.availableReplicas > `0`"} for name in deployments]
