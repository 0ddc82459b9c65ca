"""Internal: a kubeconfig that gives Helm the very connection that our client uses, and lets it renew its login."""

from __future__ import annotations

import contextlib
import json
import os
import time
from pathlib import Path
from urllib.parse import urlsplit

from .._core.data import Object
from .._core.scratch import secret_file
from .._kube.client import Kube

_EXEC_VERSION = "client.authentication.k8s.io/v1"


class HelmKubeconfig(contextlib.ExitStack):
    """Holds the kubeconfig of one Helm command, at `path` in a scratch folder."""

    def __init__(self, kube: Kube, folder: Path) -> None:
        super().__init__()
        self._kube, self._settings = kube, kube.configuration
        self._proxy = self._settings.proxies.url_for(self._settings.host)
        self.path, self._token_path = folder / "kubeconfig", folder / "token"
        self._token = ""

    def __enter__(self) -> HelmKubeconfig:
        self.renew()
        self.enter_context(secret_file(self.path, json.dumps(self._config())))
        return self

    @property
    def environment(self) -> dict[str, str]:
        """Return the environment variables that keep Helm from using a proxy that our client does not use."""
        others = os.environ.get("NO_PROXY") or os.environ.get("no_proxy", "")
        return {} if self._proxy else {"NO_PROXY": f"{urlsplit(self._settings.host).hostname},{others}".rstrip(",")}

    def renew(self) -> None:
        """Give Helm an auth-provider's newest token. If Helm renewed it too, both would spend one refresh token."""
        if "auth-provider" not in self._settings.login.user:
            return
        credential = self._settings.login.credential()
        if credential.token != self._token:
            self._token = credential.token
            expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(credential.expiry))
            status = {"token": credential.token, "expirationTimestamp": expiry}
            if credential.certificate:
                status |= {"clientCertificateData": credential.certificate.decode()}
                status |= {"clientKeyData": credential.key.decode()}
            reply = {"apiVersion": _EXEC_VERSION, "kind": "ExecCredential", "status": status}
            self.enter_context(secret_file(self._token_path, json.dumps(reply)))

    def _config(self) -> Object:
        cluster = {**self._settings.cluster, "server": self._settings.host}
        cluster["proxy-url"] = self._proxy and self._proxy.replace("socks5h://", "socks5://", 1)
        user = {**self._login(), **self._settings.impersonation(self._kube.as_user, self._kube.as_groups)}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "task", "cluster": cluster}],
            "users": [{"name": "task", "user": user}],
            "contexts": [{"name": "task", "context": {"cluster": "task", "user": "task"}}],
            "current-context": "task",
        }

    def _login(self) -> Object:
        user = {key: value for key, value in self._settings.login.user.items() if key.split("-")[0] != "as"}
        if "auth-provider" in user:
            reader = {"command": "cat", "args": [str(self._token_path)]}
            return {"exec": {"apiVersion": _EXEC_VERSION, "interactiveMode": "Never", **reader}}
        if "exec" in user:
            # Helm runs with a KUBECONFIG that names no file, but the plugin may need the user's.
            ours = {"name": "KUBECONFIG", "value": os.environ.get("KUBECONFIG", "")}
            user["exec"] = {**user["exec"], "env": [ours, *user["exec"].get("env", [])]}
        return user
