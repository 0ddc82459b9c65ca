"""The real Kubernetes programs, set up alike for the host and for tenants."""

import asyncio
import json
import socket
from base64 import b64decode
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import aiohttp

from . import layout, pki, processes
from .control import until
from .kube import Kube
from .objects import Json

# etcd insists on a port even for a Unix socket, whose file it then names "etcd:0".
ETCD_URL = "unix://etcd:0"
MASTERS = "system:masters"
CONTROLLER_FLAGS = {"secure-port": 0, "leader-elect": "false", "kube-api-qps": 500, "kube-api-burst": 1000}
# Kubernetes 1.36 serves mutating admission policies. The lab's own version has them as a beta, behind flags.
MUTATING_POLICY_FLAGS = {
    "feature-gates": "MutatingAdmissionPolicy=true",
    "runtime-config": "admissionregistration.k8s.io/v1beta1=true",
}


async def start_etcd(tasks: asyncio.TaskGroup) -> None:
    peer = "unix://etcd-peer:0"
    flags = {
        "data-dir": "etcd",
        "listen-client-urls": ETCD_URL,
        "advertise-client-urls": ETCD_URL,
        "listen-peer-urls": peer,
        "initial-advertise-peer-urls": peer,
        "initial-cluster": f"default={peer}",
        "unsafe-no-fsync": "true",
        "enable-grpc-gateway": "false",
        "snapshot-count": 5000,
        "logger": "zap",
        "log-level": "warn",
    }
    tasks.create_task(processes.run("etcd", flags, layout.LOGS))
    await until(lambda: asyncio.to_thread(Path("etcd:0").exists))


async def erase(prefix: str) -> None:
    """Drop what an API server stored in etcd."""
    await _etcdctl("del", "--prefix", f"{prefix}/")


async def dump(prefix: str) -> dict[str, bytes]:
    """Return what an API server stored in etcd, by the keys without the prefix."""
    found = json.loads(await _etcdctl("get", "--prefix", f"{prefix}/", "--write-out=json")).get("kvs", [])
    return {b64decode(each["key"]).decode().removeprefix(prefix): b64decode(each["value"]) for each in found}


async def store(prefix: str, entries: Mapping[str, bytes]) -> None:
    """Put entries into etcd, as many at once as one transaction takes."""

    def quoted(data: bytes) -> str:
        return '"\\x' + data.hex(" ").replace(" ", "\\x") + '"'

    batches: list[list[str]] = []
    for key, value in entries.items():
        line = f"put {quoted((prefix + key).encode())} {quoted(value)}\n"
        if not batches or len(batches[-1]) == 100 or sum(map(len, [*batches[-1], line])) > 2**22:
            batches.append([])
        batches[-1].append(line)
    for batch in batches:
        await _etcdctl("txn", stdin="\n" + "".join(batch) + "\n\n")


async def _etcdctl(*arguments: str, stdin: str = "") -> bytes:
    command, pipe = [layout.program("etcdctl"), f"--endpoints={ETCD_URL}", *arguments], asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=pipe, env={})
    output, errors = await process.communicate(stdin.encode())
    if process.returncode:
        raise OSError(errors.decode().strip().splitlines()[-1])
    return output


@dataclass
class ApiServer:
    """One kube-apiserver, and the way to attach other programs to it."""

    folder: Path
    address: str
    authority: pki.Authority
    account_key: str = field(default_factory=pki.new_key)
    _restarts: asyncio.Queue[None] = field(default_factory=asyncio.Queue, init=False)

    @cached_property
    def port(self) -> int:
        with socket.create_server((self.address, 0)) as probe:
            return int(probe.getsockname()[1])

    @property
    def url(self) -> str:
        return f"https://{self.address}:{self.port}"

    def session(self) -> aiohttp.ClientSession:
        context = pki.client_context(self.authority, self.authority.client("lab", MASTERS))
        connector = aiohttp.TCPConnector(ssl=context, limit=0)
        return aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(total=60))

    async def run(self, names: list[str], audit_log: Path, audit: Json, flags: Mapping[str, object]) -> None:
        """Serve under these certificate names, logging the requests that match one audit rule."""
        self.folder.mkdir(parents=True, exist_ok=True)
        cert, key = self.authority.server(*names).save(self.folder / "server")
        client_cert, client_key = self.authority.client("kube-apiserver").save(self.folder / "kubelet-client")
        account_key = self._write("accounts.key", self.account_key)
        policy = {
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["RequestReceived", "ResponseStarted"],
            "rules": [{"level": "Metadata", **audit}],
        }
        # Pod and Service addresses are made up, so the lab takes every connection to them.
        tunnel = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": str(layout.EGRESS_SOCKET)}}}
        egress = {
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": tunnel}],
        }
        common = {
            "etcd-servers": ETCD_URL,
            "bind-address": self.address,
            "advertise-address": self.address,
            "secure-port": self.port,
            "endpoint-reconciler-type": "none",
            "tls-cert-file": cert,
            "tls-private-key-file": key,
            "client-ca-file": self._write("ca.crt", self.authority.cert),
            "authorization-mode": "RBAC",
            "allow-privileged": "true",
            "service-cluster-ip-range": "10.96.0.0/16",
            "service-account-issuer": "https://kubernetes.default.svc.cluster.local",
            "service-account-key-file": account_key,
            "service-account-signing-key-file": account_key,
            "kubelet-client-certificate": client_cert,
            "kubelet-client-key": client_key,
            "kubelet-preferred-address-types": "InternalIP",
            "egress-selector-config-file": self._write("egress.json", json.dumps(egress)),
            "audit-policy-file": self._write("audit.json", json.dumps(policy)),
            "audit-log-path": audit_log,
            "audit-log-mode": "blocking",
            "enable-priority-and-fairness": "false",
            "profiling": "false",
        }
        while True:
            async with asyncio.TaskGroup() as tasks:
                process = tasks.create_task(processes.run("kube-apiserver", {**common, **flags}, self.folder))
                await self._restarts.get()
                process.cancel()
            self._restarts.task_done()

    async def restart(self) -> None:
        """Kill it and start another, without waiting for that to be ready."""
        self._restarts.put_nowait(None)
        await self._restarts.join()

    async def ready(self, kube: Kube) -> None:
        await until(lambda: kube.text("GET", "/readyz"))

    async def run_controller_manager(self, flags: Mapping[str, object], *groups: str) -> None:
        common = {
            "kubeconfig": self._kubeconfig("kube-controller-manager", *groups),
            "root-ca-file": self.folder / "ca.crt",
            "service-account-private-key-file": self.folder / "accounts.key",
            "flex-volume-plugin-dir": self.folder / "flex",
        }
        await processes.run("kube-controller-manager", {**CONTROLLER_FLAGS, **common, **flags}, self.folder)

    async def run_scheduler(self) -> None:
        flags = {**CONTROLLER_FLAGS, "kubeconfig": self._kubeconfig("kube-scheduler")}
        await processes.run("kube-scheduler", flags, self.folder)

    def _kubeconfig(self, program: str, *groups: str) -> Path:
        cluster = {
            "server": self.url,
            "tls-server-name": "localhost",
            "certificate-authority-data": pki.encode(self.authority.cert),
        }
        user = self.authority.client(f"system:{program}", *groups).as_user()
        return self._write(f"{program}.kubeconfig", json.dumps(pki.kubeconfig(program, cluster, user)))

    def _write(self, name: str, text: str) -> Path:
        (self.folder / name).write_text(text)
        return self.folder / name
