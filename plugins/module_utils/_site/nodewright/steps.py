"""Internal: what role nodewright checks before its Stack, and the Helm values that it gives."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._core import input as read
from ..._core.data import Object, nest
from ..._core.errors import Failure, listed
from ..._core.input import dns_label, labels, matching
from ..._core.names import check_dns_name
from ..._core.run import Run
from ..._kube.client import Kube
from ..._systems.nodewright.api import describe_operator, find_operator
from ..._systems.nodewright.waiting import read_rollouts
from ..installer.steps import Installer
from ..installer.variables import RoleVariables, read_role_variables

ROLE = "nodewright"

_REPOSITORY = r"[\w.-]+(:\d+)?(/[\w.-]+)*"
_image = matching(_REPOSITORY, "registry.example.com/nodewright/operator, without a tag")

READERS: dict[str, read.Reader] = {
    # site.yml reads this one.
    "enabled": lambda what, value: None,
    "namespace": dns_label,
    "release_name": lambda what, value: check_dns_name(what, read.text(what, value), longest=53),
    "operator_image": _image,
    "agent_image": _image,
    "kubectl_image": _image,
    "pause_image": matching(rf"{_REPOSITORY}(:[\w.-]+)?(@sha256:\w+)?", "registry.k8s.io/pause:3.10"),
    "node_selector": labels,
    "wait": read.switch,
}


def read_nodewright(variables: Mapping[str, Any]) -> RoleVariables:
    settings = read_role_variables(ROLE, READERS, variables, without=["image_registry"])
    if len(settings["image_pull_secrets"]) > 1:
        raise Failure("nodewright_image_pull_secrets has several names, and NodeWright's chart takes one", "keep one.")
    return settings


def _prepare(kube: Kube, run: Run, settings: RoleVariables) -> Object:
    deployment = find_operator(kube)
    operator = describe_operator(deployment)
    rollouts = read_rollouts(kube, run, deployment)[1] if operator else []
    if not settings.is_present:
        _check_removal(run, settings, rollouts)
    elif operator:
        _check_upgrade(settings, operator, rollouts)
    passed_on = {name: settings[name] for name in ("namespace", "release_name", "wait")}
    return {"task": "operator", "values": helm_values(settings), **passed_on}


def helm_values(settings: RoleVariables) -> Object:
    return nest(
        {
            "imagePullSecret": "".join(settings["image_pull_secrets"]),
            "webhook.removalImage": settings["kubectl_image"],
            "controllerManager.selectors": settings["node_selector"],
            "controllerManager.tolerations": settings["tolerations"],
            "controllerManager.manager.image.repository": settings["operator_image"],
            "controllerManager.manager.agent.repository": settings["agent_image"],
            "controllerManager.manager.env.pauseImage": settings["pause_image"],
        }
    )


def _check_upgrade(settings: RoleVariables, operator: Object, rollouts: list[Object]) -> None:
    if (operator["namespace"], operator["release"]) != (settings["namespace"], settings["release_name"]):
        raise Failure(
            f"it already runs in namespace {operator['namespace']}, as release '{operator['release']}'. node_package "
            "works with that one, so leave this role out",
            "or set nodewright_namespace, nodewright_release_name and nodewright_adopt to take it over.",
        )
    running = [each["name"] for each in rollouts if is_running(each)]
    if running and operator["chart_version"].removeprefix("v") != settings["version"]:
        raise Failure("an upgrade now could leave nodes cordoned", f"let {listed(running)} finish first.")


def is_running(rollout: Object) -> bool:
    """Say whether a rollout is still under way. One that tolerates failures goes on while it is erroring."""
    is_at_work = any(node["status"] == "in_progress" for node in rollout["nodes"].values())
    return rollout["status"] in ("in_progress", "blocked") or (rollout["status"] == "erroring" and is_at_work)


def _check_removal(run: Run, settings: RoleVariables, rollouts: list[Object]) -> None:
    names = listed([each["name"] for each in rollouts]) if rollouts else "none at present"
    loss = (
        f"Removing it deletes every resource and policy ({names}). Packages with uninstall.enabled are uninstalled on "
        "all their nodes at once; otherwise the hosts stay changed."
    )
    if foreign := [each["name"] for each in rollouts if each["owner"] == "aicr"]:
        raise Failure(f"AI Cluster Runtime owns {listed(foreign)}", f"remove that with it first. {loss}")
    settings.check_confirmed(loss)
    if rollouts:
        run.warn(f"NodeWright: {loss}")


INSTALLER = Installer(read_nodewright, _prepare)
