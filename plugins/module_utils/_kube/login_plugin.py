"""Internal: run a kubeconfig's login plugin (`exec`) as kubectl does when it has no terminal."""

from __future__ import annotations

import base64
import json
import math
import os
import re
import shutil
import subprocess
import tempfile
from datetime import datetime

from .._core.data import Object, dig
from .._core.errors import Failure
from .credential import Credential, file_or_data
from .kubeconfig import shell_folder

_V1, _V1BETA1 = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
_CLUSTER_FIELDS = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"
# Long enough to log in with a browser.
_SECONDS = 180


def run_plugin(plugin: Object, cluster: Object) -> Credential:
    """Return the credential that the plugin prints. Its failure is an error, and never an anonymous login."""
    title = f"the kubeconfig's login plugin {plugin.get('command', '')}".strip()
    _check(plugin, title)
    spec = {"interactive": False, **({"cluster": _described(cluster)} if plugin.get("provideClusterInfo") else {})}
    request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    own = {variable["name"]: variable.get("value", "") for variable in plugin.get("env", [])}
    output = _execute(plugin, title, {**os.environ, **own, "KUBERNETES_EXEC_INFO": json.dumps(request)})
    try:
        return _credential_in(json.loads(output), plugin["apiVersion"])
    except (ValueError, TypeError, AttributeError):
        # What it printed may hold a token.
        raise Failure(
            f"{title} did not print an ExecCredential of {plugin['apiVersion']} with a token, or with a certificate "
            "and its key.",
            "Try it with kubectl.",
        ) from None


def _check(plugin: Object, title: str) -> None:
    if "command" not in plugin or not all("name" in variable for variable in plugin.get("env", [])):
        raise Failure(f"{title} needs a command, and a name for each entry of env", "complete it.")
    if plugin.get("apiVersion") not in (_V1, _V1BETA1):
        raise Failure(f"{title} has no apiVersion that kubectl knows", f"set it to {_V1} or {_V1BETA1}.")
    mode = plugin.get("interactiveMode", "IfAvailable" if plugin["apiVersion"] == _V1BETA1 else None)
    if mode not in ("Never", "IfAvailable"):
        raise Failure(f"{title} cannot have a terminal in Ansible", "set its interactiveMode to IfAvailable or Never.")


def _described(cluster: Object) -> Object:
    described = {key: cluster[key] for key in _CLUSTER_FIELDS if cluster.get(key)}
    if authority := file_or_data(cluster, "certificate-authority"):
        described["certificate-authority-data"] = base64.b64encode(authority).decode()
    extensions = {each.get("name"): each.get("extension") for each in cluster.get("extensions", [])}
    return {**described, "config": extensions.get(_CLUSTER_EXTENSION)}


def _execute(plugin: Object, title: str, environment: dict[str, str]) -> bytes:
    program = shutil.which(plugin["command"])
    if not program:
        raise Failure(f"cannot find {title}", f"install it. {plugin.get('installHint', '')}")
    # To a file, because a browser that the plugin opens would hold a pipe open.
    with tempfile.TemporaryFile() as errors:
        try:
            return subprocess.run(
                [program, *plugin.get("args", [])],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=shell_folder(),
                env=environment,
                timeout=_SECONDS,
                check=True,
            ).stdout
        except subprocess.CalledProcessError as error:
            fault = f"ended with status {error.returncode}"
        except subprocess.TimeoutExpired:
            fault = f"did not finish in {_SECONDS} s"
        except OSError as error:
            fault = f"did not start: {error.strerror}"
        errors.seek(0)
        said = " ".join(errors.read().decode(errors="replace").split())[-1000:]
    raise Failure(f"{title} {fault}.", "Log in with kubectl, and run again." + (f" It says: {said}" if said else ""))


def _credential_in(reply: Object, api_version: str) -> Credential:
    token, certificate, key, expiry = (
        dig(reply, f"status.{name}", "").strip()
        for name in ("token", "clientCertificateData", "clientKeyData", "expirationTimestamp")
    )
    if reply.get("apiVersion", api_version) != api_version or not (token or key) or bool(certificate) != bool(key):
        raise ValueError
    # Before Python 3.11, fromisoformat reads neither Z nor nanoseconds.
    whole_seconds = re.sub(r"\.\d+", "", expiry).replace("Z", "+00:00")
    seconds = datetime.fromisoformat(whole_seconds).timestamp() if expiry else math.inf
    return Credential(token, certificate=certificate.encode(), key=key.encode(), expiry=seconds)
