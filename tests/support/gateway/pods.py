"""Runs a Deployment's real programs from the commands, ConfigMap and Secret that are in the cluster.

Only what a kubelet and a pod network would supply is replaced in them: mount paths, ports and the DNS server.
Each pod has a loopback address of its own.
"""

import contextlib
import itertools
import os
import re
import signal
import socket
import socketserver
import struct
import subprocess
import threading

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import secret_data
from lab.layout import TOOLS
from tests.support.running import eventually

PROGRAMS = TOOLS / "gateway/bin"


class Network(contextlib.ExitStack):
    """`names` is the DNS, and `ports` gives the free port that stands for each of the pods'."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.names = folder, {}
        self.ports = {port: self._reserve() for port in (4180, 6379, 8080, 8443, 9443)}
        self._hosts = itertools.count(2)
        dns = self.serve(socketserver.UDPServer(("127.0.0.1", 0), _Dns))
        dns.names, self._dns_port = self.names, dns.server_address[1]

    def serve(self, server):
        self.enter_context(server)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        self.callback(server.shutdown)
        return server

    def new_address(self):
        return f"127.0.0.{next(self._hosts)}"

    def localized(self, text, address):
        for pattern, replacement in {
            r"listen (\d+)": lambda found: f"listen {address}:{self.ports[int(found[1])]}",
            r"127\.0\.0\.1:4180": f"{address}:{self.ports[4180]}",
            r"resolver kube-dns\.kube-system\.svc\.cluster\.local": f"resolver 127.0.0.1:{self._dns_port}",
            r"bind \* -::\*": "bind 127.0.0.1",
            r"tls-port 6379": f"tls-port {self.ports[6379]}",
            r"identity-gateway-store\.identity-gateway\.svc:6379": f"localhost:{self.ports[6379]}",
        }.items():
            text = re.sub(pattern, replacement, text)
        return text

    def _reserve(self):
        """Bound but not listening, so that only a program that asks for this very port gets it."""
        holder = self.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]


class Pod:
    def __init__(self, network, kube, namespace, name="identity-gateway"):
        self.address = network.new_address()
        self.folder = network.folder / f"{namespace}-{self.address}"
        self._network, self._kube, self._namespace, self._name = network, kube, namespace, name
        self._template, self._processes = None, []
        network.callback(self.kill)

    def follow(self, secret=None):
        """Like a Deployment, start it if it is down, and restart it only if its template has changed.

        `secret` gives files that take the place of the Secret's.
        """
        template = self._kube.get(kinds.DEPLOYMENT, self._name, self._namespace)["spec"]["template"]
        if self._processes and template == self._template:
            return self
        self.kill()
        self._template, containers = template, template["spec"]["containers"]
        mounts = {
            each["mountPath"]: self.folder / each["name"]
            for container in containers
            for each in container["volumeMounts"]
        }

        def localized(text):
            text = re.sub("|".join(mounts), lambda found: str(mounts[found[0]]), text)
            return self._network.localized(text, self.address)

        for volume in template["spec"]["volumes"]:
            (self.folder / volume["name"]).mkdir(parents=True, exist_ok=True)
            for file, content in self._files(volume, localized).items():
                (self.folder / volume["name"] / file).write_bytes(content)
        for file, text in (secret or {}).items():
            (self.folder / "secrets" / file).write_text(text)
        for container in containers:
            self._start(container, localized)
        for probe in (each["readinessProbe"] for each in containers if "readinessProbe" in each):
            eventually(lambda probe=probe: self._is_ready(probe))
        return self

    def endpoint(self, port):
        """Where its Service sends that port."""
        service = self._kube.get(kinds.SERVICE, self._name, self._namespace)["spec"]
        assert service["selector"].items() <= self._template["metadata"]["labels"].items()
        (target,) = [each["targetPort"] for each in service["ports"] if each["name"] == port]
        return self.address, self._network.ports[target]

    def kill(self):
        self._signal(signal.SIGKILL)
        while self._processes:
            self._processes.pop().wait()

    @contextlib.contextmanager
    def down(self):
        self.kill()
        try:
            yield
        finally:
            self.follow()

    @contextlib.contextmanager
    def frozen(self):
        self._signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal(signal.SIGCONT)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def _files(self, volume, localized):
        if "configMap" in volume:
            data = self._kube.get(kinds.CONFIG_MAP, volume["configMap"]["name"], self._namespace)["data"]
            return {file: localized(text).encode() for file, text in data.items()}
        return self._secret(volume["secret"]["secretName"]) if "secret" in volume else {}

    def _secret(self, name):
        return secret_data(self._kube.get(kinds.SECRET, name, self._namespace))

    def _start(self, container, localized):
        def value(variable):
            source = dig(variable, "valueFrom.secretKeyRef")
            return self._secret(source["name"])[source["key"]].decode() if source else localized(variable["value"])

        program, *arguments = map(localized, container["command"])
        if program == "nginx" and os.getuid() == 0:
            # Started by root, its workers would become a user who cannot enter the test's folder.
            arguments += ["-g", "user root root;"]
        env = {"PATH": os.defpath, **{each["name"]: value(each) for each in container.get("env", [])}}
        with (self.folder / "log").open("a") as log:
            command = [PROGRAMS / program, *arguments]
            self._processes.append(subprocess.Popen(command, env=env, stdout=log, stderr=log, start_new_session=True))

    def _is_ready(self, probe):
        assert all(process.poll() is None for process in self._processes), self.log
        with contextlib.suppress(OSError):
            if "tcpSocket" in probe:
                socket.create_connection(("127.0.0.1", self._network.ports[probe["tcpSocket"]["port"]])).close()
                return True
            with socket.create_connection((self.address, self._network.ports[probe["httpGet"]["port"]]), 10) as line:
                line.sendall(f"GET {probe['httpGet']['path']} HTTP/1.0\r\n\r\n".encode())
                return line.recv(4096).startswith(b"HTTP/1.1 200")
        return False

    def _signal(self, number):
        for process in self._processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, number)


class _Dns(socketserver.BaseRequestHandler):
    def handle(self):
        query, line = self.request
        end = query.index(0, 12)
        labels, position = [], 12
        while position < end:
            labels.append(query[position + 1 : position + 1 + query[position]].decode())
            position += 1 + query[position]
        known = self.server.names.get(".".join(labels))
        addresses = known if known and query[end + 1 : end + 3] == b"\0\1" else []
        header = query[:2] + struct.pack("!5H", 0x8180 if known else 0x8183, 1, len(addresses), 0, 0)
        answers = b"".join(struct.pack("!3HIH", 0xC00C, 1, 1, 10, 4) + socket.inet_aton(each) for each in addresses)
        line.sendto(header + query[12 : end + 5] + answers, self.client_address)
