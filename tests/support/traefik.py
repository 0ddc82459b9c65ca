"""A real Traefik on loopback, as the lab's ingress controller.

The lab's pods have no network, so Traefik dials through a SOCKS proxy that plays it. That proxy lets a connection
through only if a running pod has the address and the host's NetworkPolicies allow it, and then answers as that pod.
"""

import contextlib
import http.client
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import labels_of, name_of, namespace_of
from tests.support.network import Callers

CONTROLLER = "traefik.io/ingress-controller"
_GRANTED, _REFUSED = (bytes([5, code, 0, 1, 0, 0, 0, 0, 0, 0]) for code in (0, 2))


class _Pod(BaseHTTPRequestHandler):
    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\5\0")
        request = self.rfile.read(10)
        self.pod = self.server.pod_at(socket.inet_ntoa(request[4:8]), int.from_bytes(request[8:]))
        self.wfile.write(_GRANTED if self.pod else _REFUSED)
        if self.pod:
            super().handle()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(name_of(self.pod).encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def traefik(lab, kube, folder, runs_as):
    """Gives a function that sends a request for a host. `runs_as` is the namespace and the labels of Traefik's pod."""

    def pod_at(address, port):
        pods = kube.find(kinds.POD, fields=f"status.podIP={address},status.phase=Running")
        return next(
            (pod for pod in pods if Callers(kube, namespace_of(pod), labels_of(pod)).allows(runs_as, port)), None
        )

    def get(host):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
            try:
                connection.request("GET", "/", headers={"Host": host})
            except ConnectionRefusedError:
                return None
            reply = connection.getresponse()
            return reply.read().decode() if reply.status == 200 else reply.status

    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [
        lab.tools / "traefik/bin/traefik",
        "--global.checknewversion=false",
        "--global.sendanonymoususage=false",
        f"--entrypoints.web.address=127.0.0.1:{port}",
        "--providers.kubernetesingress=true",
        "--providers.providersthrottleduration=100ms",
    ]
    with ThreadingHTTPServer(("127.0.0.1", 0), _Pod) as network, (folder / "traefik.log").open("w") as log:
        network.pod_at = pod_at
        threading.Thread(target=network.serve_forever, daemon=True).start()
        proxy = f"socks5://127.0.0.1:{network.server_port}"
        env = {"KUBECONFIG": str(lab.kubeconfig), "HTTP_PROXY": proxy, "HTTPS_PROXY": proxy}
        with subprocess.Popen(command, env=env, cwd=folder, stdout=log, stderr=log) as process:
            try:
                yield get
            finally:
                process.kill()
                network.shutdown()
