"""Downloads, from an HTTPS server on loopback."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Deadline, Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.machine.web import ensure_verified
from lab import pki

BODY = b"#!/bin/sh\n"
SUM = hashlib.sha256(BODY).hexdigest()
AUTHORITY = pki.Authority.create("releases")
WHOLE = (200, len(BODY))


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    """Fetches the installer from a server that gives these statuses and claimed lengths in turn."""
    monkeypatch.setenv("no_proxy", "*")
    pending = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, length = pending.pop(0)
            self.send_response(status)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(BODY)

    def attempt(*answers, sha256=SUM, ca=AUTHORITY.cert):
        pending.extend(answers)
        run, url = Run(), f"https://127.0.0.1:{server.server_port}/installer?signature=secret"
        ensure_verified(run, tmp_path / "installer", url, sha256, ca, Deadline(60))
        return run.changes

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = AUTHORITY.server_context("127.0.0.1").wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield attempt
        server.shutdown()


def test_passing_faults_are_retried_and_a_verified_file_is_kept(fetch, tmp_path):
    assert fetch((503, len(BODY)), (200, 1000), WHOLE)
    assert (tmp_path / "installer").read_bytes() == BODY
    assert (tmp_path / "installer").stat().st_mode & 0o777 == 0o700
    assert not fetch()


@pytest.mark.parametrize(
    ("answer", "options", "message"),
    [
        (WHOLE, {"sha256": "0" * 64}, f"has SHA-256 {SUM}, not 0000"),
        (WHOLE, {"ca": pki.Authority.create("another").cert}, "cannot trust"),
        (WHOLE, {"ca": "not a certificate"}, "not a PEM certificate"),
        ((404, len(BODY)), {}, "answered 404"),
        ((200, 5 * 1024**3), {}, "over 4 GiB"),
    ],
)
def test_a_refused_download_leaves_nothing(fetch, tmp_path, answer, options, message):
    with pytest.raises(Failure, match=message) as refusal:
        fetch(answer, **options)
    assert "secret" not in str(refusal.value)
    assert list(tmp_path.iterdir()) == []
