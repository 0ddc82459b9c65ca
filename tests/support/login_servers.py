"""Loopback servers that tell a client what they saw of it, and a login plugin."""

import base64
import contextlib
import http.client
import http.server
import json
import select
import socket
import socketserver
import ssl
import sys
import threading
import time
from urllib.parse import parse_qs

from lab import pki

PLUGIN = f"""#!{sys.executable} -IS
import datetime, json, os, pathlib, sys
request, log = json.loads(os.environ["KUBERNETES_EXEC_INFO"]), pathlib.Path(__file__ + ".calls")
call = [request, sys.argv[1:], os.environ.get("OWN"), os.getcwd(), os.environ.get("KUBECONFIG")]
with log.open("a") as file:
    print(json.dumps(call), file=file)
if "ERROR" in os.environ:
    sys.exit(os.environ["ERROR"])
end = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=int(os.environ.get("LIFE", 60)))
status = {{"token": f"plugin-{{len(log.read_text().splitlines())}}", "expirationTimestamp": f"{{end:%FT%T.%f}}Z"}}
status.update(json.loads(os.environ.get("ALSO", "{{}}")))
print(json.dumps({{**request, "spec": None, "status": json.loads(os.environ.get("STATUS", "null")) or status}}))
"""


def write_plugin(path):
    """Each call is logged beside it and gives a new token. The variables LIFE, STATUS, ALSO and ERROR steer it."""
    path.write_text(PLUGIN)
    path.chmod(0o700)
    return path


def plugin_entry(command, version="v1", **variables):
    env = [{"name": name, "value": value} for name, value in variables.items()]
    entry = {"apiVersion": f"client.authentication.k8s.io/{version}", "command": str(command), "env": env}
    return {**entry, "interactiveMode": "IfAvailable"}


@contextlib.contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


class Witness(http.server.ThreadingHTTPServer):
    """Answers any GET with its path and the caller's identity. It gives 401 to the tokens in `revoked`."""

    def __init__(self, authority=None):
        super().__init__(("127.0.0.1", 0), _Testimony)
        self.revoked = set()
        self.url = f"{'https' if authority else 'http'}://127.0.0.1:{self.server_port}"
        if authority:
            context = authority.server_context("127.0.0.1", "cluster.test", verify_clients=True)
            context.verify_mode = ssl.CERT_OPTIONAL
            self.socket = context.wrap_socket(self.socket, server_side=True)


class _Json(http.server.BaseHTTPRequestHandler):
    def reply(self, status, data):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body := json.dumps(data).encode())))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *__):
        pass


class _Testimony(_Json):
    def do_GET(self):
        certificate = isinstance(self.connection, ssl.SSLSocket) and self.connection.getpeercert()
        seen = {
            "path": self.path.partition("?")[0],
            **({"name": certificate["subject"][-1][0][1]} if certificate else {}),
        }
        for name in {name.lower() for name in self.headers}:
            if name.startswith(("authorization", "impersonate-")):
                seen[name] = "|".join(self.headers.get_all(name)).encode("latin-1").decode()
        self.reply(401 if seen.get("authorization", "").removeprefix("Bearer ") in self.server.revoked else 200, seen)


class Issuer(http.server.HTTPServer):
    """An OIDC provider whose refresh tokens work once. `user` is a kubeconfig's, and has no ID token yet."""

    def __init__(self, token_seconds):
        super().__init__(("127.0.0.1", 0), _Issuing)
        authority = pki.Authority.create("issuer")
        self.socket = authority.server_context("127.0.0.1").wrap_socket(self.socket, server_side=True)
        self.url, self.token_seconds, self.issued = f"https://127.0.0.1:{self.server_port}", token_seconds, []
        settings = {"idp-issuer-url": self.url, "idp-certificate-authority-data": pki.encode(authority.cert)}
        settings |= {"client-id": "kube", "client-secret": "s3cret", "refresh-token": "grant-0"}
        self.user = {"auth-provider": {"name": "oidc", "config": settings}}


class _Issuing(_Json):
    def do_GET(self):
        self.reply(200, {"token_endpoint": f"{self.server.url}/token"})

    def do_POST(self):
        form, issued = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode()), self.server.issued
        if form["refresh_token"] != [f"grant-{len(issued)}"]:
            return self.reply(400, {"error": "invalid_grant"})
        if self.headers["Authorization"] != f"Basic {pki.encode('kube:s3cret')}":
            return self.reply(401, {"error": "invalid_client"})
        claims = json.dumps({"exp": int(time.time()) + self.server.token_seconds}).encode()
        issued.append(f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.{len(issued)}")
        return self.reply(200, {"access_token": "-", "id_token": issued[-1], "refresh_token": f"grant-{len(issued)}"})


class Tunnel(socketserver.ThreadingTCPServer):
    """An HTTP and SOCKS5 proxy that leads only to one server. `seen` has each login and the name that was asked for."""

    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Tunnelling)
        self.target, self.seen, self.address = target, set(), f"127.0.0.1:{self.server_address[1]}"


class _Tunnelling(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.seen.add(self._socks() if self.rfile.peek(1)[:1] == b"\5" else self._connect())
        with socket.create_connection(self.server.target) as target, contextlib.suppress(OSError):
            other = {target: self.connection, self.connection: target}
            while data := (source := select.select(other, [], [])[0][0]).recv(65536):
                other[source].sendall(data)

    def _connect(self):
        host = self.rfile.readline().split()[1].decode().rpartition(":")[0]
        login = http.client.parse_headers(self.rfile).get("Proxy-Authorization", "").removeprefix("Basic ")
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return base64.b64decode(login).decode(), host

    def _socks(self):
        """RFC 1928, with the login of RFC 1929."""
        self._counted(skip=1)
        self.wfile.write(b"\5\2")
        login = f"{self._counted(skip=1)}:{self._counted()}"
        self.wfile.write(b"\1\0")
        host = self._counted(skip=4)
        self.rfile.read(2)
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        return login, host

    def _counted(self, skip=0):
        return self.rfile.read(self.rfile.read(skip + 1)[-1]).decode()
