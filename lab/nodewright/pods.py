"""Plays the real operator's package pods for the kubelet. The operator reads only their init containers' statuses."""

import asyncio
import base64
import json
import time

from ..kube import NODES, PODS
from ..kubelet import Program, Sandbox, exited
from ..objects import Json, annotations, now, steering, steering_seconds
from .model import GENERATIONS

_STAGE_SECONDS = 1
"""A faster stage would race the operator's record of having started it."""
_REBOOT_SECONDS = 3
_KILLED_BY_SHUTDOWN = 143


def program_for(pod: Json) -> Program | None:
    return _run if any(f"{each.group}/package" in annotations(pod) for each in GENERATIONS) else None


async def _run(sandbox: Sandbox) -> None:
    await _report(sandbox, {"running": {"startedAt": now()}})
    started = time.monotonic()
    while True:
        await asyncio.sleep(_STAGE_SECONDS)
        node = await sandbox.kube.call("GET", NODES.path(name=sandbox.pod["spec"]["nodeName"]))
        if time.monotonic() - started >= steering_seconds(node, "package-seconds"):
            break
    if (text := steering(node, "package-fail")) is not None:
        sandbox.say(text)
        await _report(sandbox, {"waiting": {"reason": "CrashLoopBackOff"}}, restarts=3)
    elif _is_reboot(sandbox.pod):
        await _report(sandbox, exited(_KILLED_BY_SHUTDOWN))
        await asyncio.sleep(_REBOOT_SECONDS)
        await _report(sandbox, exited(0), restarts=1)
    else:
        await _report(sandbox, exited(0))


def _is_reboot(pod: Json) -> bool:
    arguments = pod["spec"]["initContainers"][-1]["args"]
    return bool(arguments[0] == "interrupt" and json.loads(base64.b64decode(arguments[-1]))["type"] == "node_restart")


async def _report(sandbox: Sandbox, state: Json, restarts: int = 0) -> None:
    """Give the last init container this state. Those before it have passed."""
    *passed, last = sandbox.pod["spec"]["initContainers"]
    statuses = [
        {"name": spec["name"], "image": spec["image"], "imageID": "", "ready": is_done, "state": own, "restartCount": n}
        for spec, own, n in [*((each, exited(0), 0) for each in passed), (last, state, restarts)]
        for is_done in [own.get("terminated", {}).get("exitCode") == 0]
    ]
    phase = "Running" if statuses[-1]["ready"] else "Pending"
    await sandbox.kube.patch(
        PODS, sandbox.pod, {"status": {"phase": phase, "initContainerStatuses": statuses}}, "status"
    )
