"""Stands in for every node's kubelet. Pods change state as if they ran, but no container command does.

Bound pods become Ready, a Job's pods succeed, and deleted pods go. It serves logs, and over WebSockets it forwards
ports and runs commands in control planes. It leaves out probes, mounts and heartbeats.

These annotations under lab.gpufleet.io/ steer a pod, also a live one or a control plane:
- start-seconds: it stays in ContainerCreating this long.
- stop-seconds: once deleted it stays Terminating this long, whatever its grace period.
- fail: its container crash-loops, or a Job's pod fails. The text is its log, and is in a Warning event.
- log: the text that kubectl logs shows.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import web

from . import execute, port_forward, serving
from .control import PASSING, Cache
from .host import Host
from .kube import NODES, PODS, ApiError, Kube
from .objects import (
    Json,
    Key,
    containers,
    deleting,
    dig,
    finished,
    key_of,
    labels,
    name_of,
    now,
    steering,
    steering_seconds,
    uid_of,
)

log = logging.getLogger(__name__)

LOG_PATH = "/containerLogs/{namespace}/{pod}/{container}"
_NO_IMAGE = {"waiting": {"reason": "ImagePullBackOff", "message": "Back-off pulling image: not found"}}


class Crash(Exception):
    """The container exits with status 1; the text is the end of its log."""


@dataclass
class Sandbox:
    """One pod on its node."""

    kube: Kube
    pod: Json
    address: str
    node_address: str
    started: str = field(default_factory=now)
    output: str = ""
    previous_output: str | None = None
    restarts: int = 0
    stop_requested: float | None = None
    task: asyncio.Task[None] | None = None
    conditions: list[Json] = field(default_factory=list)
    shell: execute.Shell | None = None
    """How to run a further command in it. Only control planes and upstream's own programs can."""

    def say(self, text: str) -> None:
        self.output += text.rstrip("\n") + "\n"

    async def running(self, *, ready: bool) -> None:
        await self.report("Running", {"running": {"startedAt": now()}}, ready=ready)

    async def report(self, phase: str, state: Json, *, ready: bool = False, own: Json | None = None) -> None:
        """Give all containers one state, except those that have their own under their name."""

        def statuses(kind: str, **fields: object) -> list[Json]:
            specs = self.pod["spec"].get(kind, [])
            found = [{"name": spec["name"], "image": spec["image"], "imageID": "", **fields} for spec in specs]
            return [each | {"state": (own or {}).get(each["name"], each["state"])} for each in found]

        readiness = {"status": str(ready), "lastTransitionTime": now()}
        last = exited(1) if self.restarts else {}
        self.conditions = [
            {"type": "Initialized", "status": "True", "lastTransitionTime": self.started},
            {"type": "ContainersReady", **readiness},
            {"type": "Ready", **readiness},
        ]
        status = {
            "phase": phase,
            "startTime": self.started,
            "hostIP": self.node_address,
            "hostIPs": [{"ip": self.node_address}],
            "podIP": self.address,
            "conditions": self.conditions,
            "initContainerStatuses": statuses("initContainers", state=exited(0), ready=True, restartCount=0),
            "containerStatuses": statuses(
                "containers", state=state, lastState=last, ready=ready, restartCount=self.restarts
            ),
        }
        await self.kube.patch(PODS, self.pod, {"status": status}, "status", strategic=True)

    async def restore_conditions(self) -> None:
        """Put back the conditions that another writer dropped, as vCluster's syncer does when it binds a pod."""
        present = [each["type"] for each in dig(self.pod, "status.conditions", [])]
        if self.conditions and dig(self.pod, "status.startTime") and "Ready" not in present:
            await self.kube.patch(PODS, self.pod, {"status": {"conditions": self.conditions}}, "status", strategic=True)

    async def stop(self) -> None:
        if self.task:
            self.task.cancel()
            await asyncio.wait([self.task])


Program = Callable[[Sandbox], Awaitable[None]]
"""What a pod does: it reports when it is ready, and returns, raises Crash or runs until it is cancelled."""


class Kubelet:
    _pods: Cache
    _nodes: Cache

    def __init__(self, host: Host, program_for: Callable[[Json], Program | None]) -> None:
        self._host, self._kube, self._program_for = host, host.cluster.kube, program_for
        self._sandboxes: dict[Key, Sandbox] = {}

    async def start(self) -> int:
        """Start running pods, and return the port that serves their logs."""
        cluster, network = self._host.cluster, self._host.network
        self._pods, self._nodes = await cluster.watch(PODS), await cluster.watch(NODES)
        cluster.controller(self._reconcile).follow(self._pods)

        app = web.Application()
        app.router.add_get(LOG_PATH, self._logs)
        app.router.add_get("/portForward/{namespace}/{pod}", self._forward_port)
        app.router.add_get("/exec/{namespace}/{pod}/{container}", self._execute)
        context = self._host.server.authority.server_context(network.address, verify_clients=True)
        port = await self._host.exits.enter_async_context(serving.https(app, network.address, context))
        for address in network.node_addresses:
            self._host.exits.enter_context(network.route((address, port), (network.address, port)))
        return port

    async def _reconcile(self, key: Key) -> float | None:
        pod, sandbox = self._pods.get(key), self._sandboxes.get(key)
        if sandbox and (not pod or uid_of(pod) != uid_of(sandbox.pod)):
            await self._sandboxes.pop(key).stop()
            sandbox = None
        if not pod or "nodeName" not in pod["spec"]:
            return None
        node = self._nodes.get(("", pod["spec"]["nodeName"]))
        if not node or _is_down(node):
            return 2  # It may yet be registered, or come back.
        if deleting(pod):
            return await self._terminate(pod, sandbox)
        if finished(pod):
            return None
        if not sandbox:
            addresses = [
                entry["address"] for entry in dig(node, "status.addresses", []) if entry["type"] == "InternalIP"
            ]
            network = self._host.network
            sandbox = Sandbox(self._kube, pod, network.new_pod_address(), [*addresses, network.address][0])
            self._sandboxes[key] = sandbox
        previous, sandbox.pod = sandbox.pod, pod
        if not sandbox.task or any(
            steering(pod, name) != steering(previous, name) for name in ("fail", "start-seconds")
        ):
            await sandbox.stop()
            sandbox.task = self._host.cluster.tasks.create_task(self._keep_running(sandbox))
        await sandbox.restore_conditions()
        return None

    async def _terminate(self, pod: Json, sandbox: Sandbox | None) -> float | None:
        if sandbox:
            sandbox.stop_requested = sandbox.stop_requested or time.monotonic()
            remaining = sandbox.stop_requested + steering_seconds(pod, "stop-seconds") - time.monotonic()
            if remaining > 0:
                return remaining
            await sandbox.stop()
        await self._kube.delete(PODS, pod, grace=0)
        return None

    async def _keep_running(self, sandbox: Sandbox) -> None:
        backoff = 1
        while True:
            try:
                await self._run_once(sandbox)
                return
            except* Exception as errors:  # Whatever goes wrong in a program crashes its pod, not the lab.
                error = _first(errors)
            if not isinstance(error, (Crash, *PASSING)):
                log.error("pod %s", key_of(sandbox.pod), exc_info=error)
            with suppress(*PASSING):
                if not await self._crashed(sandbox, str(error)):
                    return
            backoff = min(backoff * 2, 60)
            await asyncio.sleep(backoff)

    async def _run_once(self, sandbox: Sandbox) -> None:
        pod = sandbox.pod
        sandbox.output, sandbox.shell = "", None
        if not sandbox.restarts and (seconds := steering_seconds(pod, "start-seconds")):
            await sandbox.report("Pending", {"waiting": {"reason": "ContainerCreating"}})
            await asyncio.sleep(seconds)
        if not can_be_pulled(pod):
            await sandbox.report("Pending", _NO_IMAGE, own={each["name"]: _NO_IMAGE for each in containers(pod)})
            return
        if (text := steering(pod, "fail")) is not None:
            raise Crash(text)
        await (self._program_for(pod) or (_succeed if _is_job(pod) else _idle))(sandbox)

    async def _crashed(self, sandbox: Sandbox, text: str) -> bool:
        """Report a crash, and say whether the container will be restarted."""
        pod = sandbox.pod
        sandbox.say(text)
        restart = pod["spec"]["restartPolicy"] != "Never" and not _is_job(pod)
        container = pod["spec"]["containers"][0]["name"]
        # As with a real kubelet, the event for a program's own crash does not give the cause; only the log does.
        message = f"Back-off restarting failed container {container} in pod {name_of(pod)}"
        if steering(pod, "fail") is not None:
            message = f"{message}: {text}" if restart else text
        with suppress(ApiError):  # A namespace that is being deleted takes no events.
            await self._kube.warn(pod, "kubelet", "BackOff" if restart else "Failed", message)
        if restart:
            sandbox.restarts += 1
            sandbox.previous_output = sandbox.output
            waiting = {"reason": "CrashLoopBackOff", "message": f"back-off restarting failed container={container}"}
            await sandbox.report("Running", {"waiting": waiting})
        else:
            await sandbox.report("Failed", exited(1))
        return restart

    async def _forward_port(self, request: web.Request) -> web.StreamResponse:
        sandbox = self._sandboxes.get((request.match_info["namespace"], request.match_info["pod"]))
        if not sandbox:
            raise web.HTTPNotFound(text="pod does not exist")
        port = int(request.query["port"])
        return await port_forward.serve(request, port, self._host.network.resolve((sandbox.address, port)))

    async def _execute(self, request: web.Request) -> web.StreamResponse:
        sandbox = self._sandboxes.get((request.match_info["namespace"], request.match_info["pod"]))
        if not sandbox or not sandbox.shell:
            raise web.HTTPNotFound(text="container not found")
        return await execute.serve(request, sandbox.shell)

    async def _logs(self, request: web.Request) -> web.Response:
        name, container = request.match_info["pod"], request.match_info["container"]
        sandbox = self._sandboxes.get((request.match_info["namespace"], name))
        if not sandbox:
            raise web.HTTPNotFound(text=f'pod "{name}" does not exist')
        output = sandbox.previous_output if request.query.get("previous") == "true" else sandbox.output
        if output is None:
            raise web.HTTPBadRequest(text=f'previous terminated container "{container}" in pod "{name}" not found')
        lines = [*(steering(sandbox.pod, "log") or "").splitlines(), *output.splitlines()]
        skipped = max(len(lines) - int(request.query.get("tailLines", len(lines))), 0)
        return web.Response(text="".join(f"{line}\n" for line in lines[skipped:]))


async def _idle(sandbox: Sandbox) -> None:
    await sandbox.running(ready=True)


async def _succeed(sandbox: Sandbox) -> None:
    await sandbox.report("Succeeded", exited(0))


def can_be_pulled(pod: Json) -> bool:
    return not any("no-such-image" in container["image"] for container in containers(pod))


def _is_down(node: Json) -> bool:
    return any((each["type"], each["status"]) == ("Ready", "Unknown") for each in dig(node, "status.conditions", []))


def _is_job(pod: Json) -> bool:
    # By label, because a tenant's pod loses its owner on the way to the host.
    return "batch.kubernetes.io/job-name" in labels(pod)


def exited(code: int) -> Json:
    reason = "Error" if code else "Completed"
    return {"terminated": {"exitCode": code, "reason": reason, "startedAt": now(), "finishedAt": now()}}


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
