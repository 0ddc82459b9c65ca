"""Internal: find images that cannot be pulled. NodeWright drains the node first, and then stays in progress."""

from __future__ import annotations

import contextlib
import secrets
from collections.abc import Collection

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._core.names import OURS
from ..._core.run import Deadline, Run
from ..._kube.api_error import ApiError
from ..._kube.client import Kube
from ..._kube.kinds import POD
from ..._kube.objects import name_of, selector
from ..._kube.wait import Timeout, Wait
from .api import Operator

_GIVEN_UP = ("ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_UNDECIDED = ("ContainerCreating", "ErrImagePull")
_PROBE_SECONDS = 45
_PROBE_PREFIX = "gpufleet-pull-"
HOW_TO_MEND = "Correct its image, version or containerSHA, or the operator's pull secret, and run again."


def pull_fault(pod: Object, reasons: Collection[str] = (*_GIVEN_UP, "ErrImagePull")) -> str:
    """Name the image that a pod cannot pull, with the kubelet's words, or return an empty string."""
    for status in [*dig(pod, "status.initContainerStatuses", []), *dig(pod, "status.containerStatuses", [])]:
        waiting = dig(status, "state.waiting", {})
        if waiting.get("reason") in reasons:
            return f"cannot pull {status['image']} ({waiting.get('message') or waiting['reason']})"
    return ""


def check_can_be_pulled(kube: Kube, run: Run, operator: Operator, packages: Collection[Object], node: str) -> None:
    """Pull the packages' images on a node before any is drained. An image that is merely slow to arrive passes."""
    images = sorted({image for package in packages for image in _images_of(package)})
    try:
        _remove_ended_probes(kube, operator.namespace)
        probe = kube.create(POD, _probe(operator, images, node))
    except ApiError as error:
        if error.status != 403:
            raise
        run.warn(f"The packages' images were not tried before the first drain: {error}")
        return

    def missing(pods: list[Object]) -> str | None:
        if not pods or dig(pods[0], "status.phase") in ("Succeeded", "Failed"):
            return None
        if fault := pull_fault(pods[0], _GIVEN_UP):
            raise Failure(f"{node} {fault}, so no node was drained.", HOW_TO_MEND)
        waiting = [dig(each, "state.waiting.reason") for each in dig(pods[0], "status.containerStatuses", [])]
        return "pulling" if not waiting or any(reason in _UNDECIDED for reason in waiting) else None

    try:
        with contextlib.suppress(Timeout):
            wait = Wait(run, f"the packages' images on {node}", Deadline(_PROBE_SECONDS))
            wait.watch(kube, POD, operator.namespace, missing, name=name_of(probe))
    finally:
        kube.delete(POD, probe)


def _remove_ended_probes(kube: Kube, namespace: str) -> None:
    """Delete what killed runs have left. A probe that has not ended may be another run's."""
    for pod in kube.find(POD, namespace, labels=selector(OURS)):
        if name_of(pod).startswith(_PROBE_PREFIX) and dig(pod, "status.phase") in ("Succeeded", "Failed"):
            kube.delete(POD, pod)


def _images_of(package: Object) -> list[str]:
    own = f"@{package['containerSHA']}" if package.get("containerSHA") else f":{package['version']}"
    return [package["image"] + own, *filter(None, [package.get("agentImageOverride")])]


def _probe(operator: Operator, images: list[str], node: str) -> Object:
    container = {
        "imagePullPolicy": "Always",
        "command": ["/bin/sh", "-c", "exit 0"],
        # It requests nothing, so that a full node still admits it.
        "resources": {"requests": {"cpu": "0", "memory": "0"}, "limits": {"memory": "64Mi"}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    spec = {
        "nodeName": node,
        "containers": [{**container, "name": f"image-{n}", "image": image} for n, image in enumerate(images)],
        "imagePullSecrets": [{"name": name} for name in filter(None, [operator.pull_secret])],
        "tolerations": [{"operator": "Exists"}],
        "restartPolicy": "Never",
        # The pod of a run that was killed ends by itself.
        "activeDeadlineSeconds": 2 * _PROBE_SECONDS,
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": False,
    }
    return POD.new(_PROBE_PREFIX + secrets.token_hex(4), operator.namespace, metadata={"labels": OURS}, spec=spec)
