"""Runs a pod's containers as real processes, in user, mount, PID and network namespaces of their own."""

import asyncio
import json
import shutil
import socket
import sys
from collections.abc import Iterable, Mapping
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path

import aiohttp

from .. import execute, layout, processes
from ..control import until
from ..host import Host
from ..kube import SERVICES
from ..kubelet import Crash, Program, Sandbox, exited
from ..network import Address
from ..objects import Json, containers, dig, has_labels, key_of, name_of
from .inputs import Inputs, Missing, expand
from .pod_network import PodNetwork
from .system import Image, upstream_path
from .systems import real_systems

UNSHARE = ["unshare", "--user", "--map-root-user", "--mount", "--net", "--pid", "--fork", "--kill-child"]
# Every container has this machine's shell and libraries, and kubectl, which charts' hooks call.
BASE = {path: path for path in ("/bin", "/lib", "/lib64", "/usr") if Path(path).exists()}
BASE["/opt/bin/kubectl"] = layout.program("kubectl")


class Runtime:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._images = [image for system in real_systems() for image in system.images]

    def program_for(self, pod: Json) -> Program | None:
        return self._run if any(map(self._image_of, pod["spec"]["containers"])) else None

    def _image_of(self, container: Json) -> Image | None:
        return next((image for image in self._images if image.matches(container["image"])), None)

    async def _run(self, sandbox: Sandbox) -> None:
        """Run the init containers and then the main one. Containers of other images are left out."""
        folder = layout.PODS.joinpath(*key_of(sandbox.pod)).resolve()
        shutil.rmtree(folder / "roots", ignore_errors=True)
        if not sandbox.restarts:
            shutil.rmtree(folder / "volumes", ignore_errors=True)
        inputs = Inputs(self._host, sandbox, folder)
        real = [(each, image) for each in containers(sandbox.pod) if (image := self._image_of(each))]
        volumes = await _when_mounted(inputs, sandbox)
        plans = [await self._plan(each, image, inputs, volumes, folder) for each, image in real]
        (folder / "plan.json").write_text(json.dumps({"address": sandbox.address, "containers": plans}))

        async with AsyncExitStack() as exits:
            process, network = await self._start(sandbox, folder, exits)
            await network.let_out((self._host.server.address, self._host.server.port))
            main = real[-1][0]
            probe = _probe_of(main)
            ports = {port["containerPort"] for port in main.get("ports", [])} | ({probe["port"]} if probe else set())
            relays = {port: await network.let_in(port) for port in ports}
            services = await self._host.cluster.watch(SERVICES)
            network.start_containers()
            sandbox.shell = partial(_enter, process.pid, plans[-1])
            await sandbox.running(ready=False)
            is_ready = False
            while process.returncode is None:
                for port in _target_ports(services, sandbox.pod) - relays.keys():
                    relays[port] = await network.let_in(port)
                if not is_ready and (is_ready := not probe or await _passes(probe, relays[probe["port"]])):
                    sandbox.output = _tail(folder / "log")
                    await sandbox.running(ready=True)
                with suppress(Missing):
                    await inputs.volumes()
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), 1 if is_ready else 0.3)
                sandbox.output = _tail(folder / "log")
        if process.returncode or sandbox.pod["spec"]["restartPolicy"] == "Always":
            raise Crash("")
        await sandbox.report("Succeeded", exited(0))

    async def _plan(
        self, container: Json, image: Image, inputs: Inputs, volumes: Mapping[str, Path], folder: Path
    ) -> Json:
        server = self._host.server
        env = processes.environment() | {
            "PATH": "/opt/bin:/usr/bin:/bin",
            "HOME": "/tmp",
            "HOSTNAME": folder.name,
            "KUBERNETES_SERVICE_HOST": server.address,
            "KUBERNETES_SERVICE_PORT": str(server.port),
            **await inputs.environment(container),
        }
        mounts = [(path, str(upstream_path(source)), True) for path, source in {**BASE, **image.files}.items()]
        mounts.append(("/dev", "/dev", False))
        for mount in container.get("volumeMounts", []):
            mounts.append((mount["mountPath"], str(volumes[mount["name"]] / mount.get("subPath", "")), False))
        command = [*(container.get("command") or image.entrypoint), *container.get("args", [])]
        return {
            "root": str(folder / "roots" / container["name"]),
            "mounts": mounts,
            "command": [expand(word, env) for word in command],
            "env": env,
            "folder": container.get("workingDir", "/"),
        }

    async def _start(
        self, sandbox: Sandbox, folder: Path, exits: AsyncExitStack
    ) -> tuple[asyncio.subprocess.Process, PodNetwork]:
        ours, theirs = socket.socketpair()
        init = [sys.executable, "-I", "-S", str(layout.PACKAGE / "upstream/init.py"), str(folder / "plan.json")]
        with theirs, (folder / "log").open("w") as log:
            process = await asyncio.create_subprocess_exec(
                *UNSHARE,
                *init,
                str(theirs.fileno()),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
            )
        # Closing the channel ends the pod.
        exits.push_async_callback(process.wait)
        exits.enter_context(ours)
        exits.callback(ours.shutdown, socket.SHUT_RDWR)
        return process, PodNetwork(ours, self._host.network, sandbox.address, exits)


async def _enter(pod: int, plan: Json, command: list[str], session: execute.Session) -> int:
    """Run a further command in the pod's namespaces, once its init containers have ended."""
    root = Path(plan["root"])
    # Process 1 mounts this last.
    await until(lambda: asyncio.to_thread(Path(f"/proc/{pod}/root{root}/proc/1").exists))
    spaces = [f"--target={pod}", "--user", "--mount", "--net", f"--pid=/proc/{pod}/ns/pid_for_children"]
    enter = ["/usr/bin/nsenter", *spaces, "--preserve-credentials", "/usr/sbin/chroot", str(root)]
    return await session.run([*enter, *command], plan["env"])


async def _when_mounted(inputs: Inputs, sandbox: Sandbox) -> dict[str, Path]:
    while True:
        try:
            return await inputs.volumes()
        except Missing as missing:
            waiting = {"reason": "ContainerCreating", "message": f"{name_of(sandbox.pod)}: {missing}"}
            await sandbox.report("Pending", {"waiting": waiting})
            await asyncio.sleep(0.5)


def _target_ports(services: Iterable[Json], pod: Json) -> set[int]:
    """Return the ports of the pod that Services lead to. Its containers need not declare them."""
    return {
        port["targetPort"]
        for service in services
        if key_of(service)[0] == key_of(pod)[0] and (selector := dig(service, "spec.selector"))
        for port in dig(service, "spec.ports", [])
        if has_labels(pod, selector) and isinstance(port["targetPort"], int)
    }


def _probe_of(container: Json) -> Json | None:
    """Return the container's HTTP readiness probe, with its port as a number."""
    probe = dig(container, "readinessProbe.httpGet")
    named = {port.get("name"): port["containerPort"] for port in container.get("ports", [])}
    return {**probe, "port": named.get(probe["port"], probe["port"])} if probe else None


async def _passes(probe: Json, relay: Address) -> bool:
    url = f"{probe['scheme'].lower()}://{relay[0]}:{relay[1]}{probe['path']}"
    with suppress(aiohttp.ClientError, TimeoutError):
        async with aiohttp.ClientSession() as session, asyncio.timeout(3), session.get(url, ssl=False) as response:
            return response.ok
    return False


def _tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - 8000, 0))
        return file.read().decode(errors="replace")
