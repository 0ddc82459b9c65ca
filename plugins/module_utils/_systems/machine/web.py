"""Internal: what a server fetches. Nothing is used before its checksum or its sender's certificate is verified."""

from __future__ import annotations

import hashlib
import http.client
import ssl
import urllib.error
from pathlib import Path
from urllib.parse import urlsplit

from ansible.module_utils.urls import Request

from ..._core.errors import Failure
from ..._core.names import host_and_port
from ..._core.run import Deadline, Run, Subject
from ..._kube.wait import Wait
from . import files

API_PORT = 8443
LARGEST_BYTES = 4 * 1024**3
_RETRY_SECONDS = 30
_CHUNK_BYTES = 1024**2


def ensure_verified(run: Run, path: Path, url: str, sha256: str, ca: str, deadline: Deadline) -> None:
    """Put a file in place once its checksum matches. Without a URL, it must already have been copied to PATH.part."""
    draft = path.with_name(f"{path.name}.part")
    if path.exists() and _sha256(path) == sha256:
        if not run.check_mode:
            draft.unlink(missing_ok=True)
        return
    source = _without_secrets(url) if url else "the copy of the local file"
    if not run.change(Subject("file", str(path)), None, {"from": source, "sha256": sha256}):
        return
    try:
        if url:
            download(run, url, draft, ca, deadline)
        if (found := _sha256(draft)) != sha256:
            raise Failure(
                f"{path.name}: {source} has SHA-256 {found}, not {sha256}. It was deleted and nothing ran",
                "check the version, the source and the sha256.",
            )
        # The installer may copy the binary with the mode that it has.
        draft.chmod(0o700)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def download(run: Run, url: str, path: Path, ca: str, deadline: Deadline) -> None:
    """Download a URL to a file, retrying transient failures. `ca` is trusted besides the system's CAs."""
    context = ssl.create_default_context()
    shown = _without_secrets(url)
    if ca:
        try:
            context.load_verify_locations(cadata=ca)
        except (ssl.SSLError, TypeError):
            raise Failure(f"the CA for {shown} is not a PEM certificate", "correct it.") from None

    def attempt() -> str | None:
        files.write(path, "")
        try:
            with Request(use_netrc=False).open("GET", url, timeout=_RETRY_SECONDS, context=context) as response:
                _save(response, path, shown, deadline)
        except urllib.error.HTTPError as error:
            if error.code != 429 and error.code < 500:
                raise Failure(f"{shown} answered {error.code}", "check the address and the version.") from None
            return f"it answered {error.code}"
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise Failure(f"cannot trust {shown}: {cause.verify_message} Check its CA and its names.") from None
            return str(cause)
        return None

    advice = "Check that this machine can reach that address."
    Wait(run, shown, Deadline(min(_RETRY_SECONDS, deadline.remaining)), lambda: advice).poll(attempt)


def api_fault(host: str) -> str | None:
    """Return why a control plane of this machine's cluster is not ready, or None. The cluster's CA identifies it."""
    if not files.VCLUSTER_CA.exists():
        return "it has no certificates yet"
    try:
        context = ssl.create_default_context(cafile=files.VCLUSTER_CA)
        context.check_hostname = False
        connection = http.client.HTTPSConnection(host, API_PORT, timeout=10, context=context)
        try:
            connection.request("GET", "/readyz")
            status = connection.getresponse().status
        finally:
            connection.close()
    except (OSError, http.client.HTTPException) as error:
        return f"{host_and_port(host, API_PORT)} does not answer ({error})"
    return None if status == 200 else f"{host_and_port(host, API_PORT)}/readyz answers {status}"


def _save(response: http.client.HTTPResponse, path: Path, shown: str, deadline: Deadline) -> None:
    with path.open("wb") as file:
        while chunk := response.read(_CHUNK_BYTES):
            file.write(chunk)
            if file.tell() + (response.length or 0) > LARGEST_BYTES:
                raise Failure(f"{shown} is over {LARGEST_BYTES // 1024**3} GiB", "check the address.")
            if not deadline.remaining:
                raise Failure(f"{shown} did not arrive in {deadline.seconds:g} s", "raise the timeout.")
    if response.length:
        raise ConnectionError("the connection broke off")


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def _without_secrets(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
