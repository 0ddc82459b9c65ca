"""Internal: the credential of a kubeconfig's user, kept for as long as it is valid."""

from __future__ import annotations

import base64
import re
import threading
import time
from dataclasses import replace

from .._core.errors import Failure
from .._core.run import Run
from .credential import Credential, file_or_data
from .kubeconfig import Context
from .login_plugin import run_plugin
from .oidc_provider import id_token

_BEATS_A_PLUGIN = {"token", "tokenFile", "username", "client-certificate", "client-certificate-data"}
_BEATS_A_PROVIDER = {"token", "tokenFile", "username"}
_TOKEN_FILE_SECONDS = 10


class Login:
    """Obtains and renews the credential of a kubeconfig's user. Threads and clients may share one."""

    def __init__(self, context: Context, run: Run, *, may_save: bool) -> None:
        unused = {"exec"} if context.user.keys() & _BEATS_A_PLUGIN else set()
        unused |= {"auth-provider"} if context.user.keys() & _BEATS_A_PROVIDER else set()
        self.user = {key: value for key, value in context.user.items() if key not in unused}
        """The user's fields in the kubeconfig, without any login method that kubectl would ignore."""
        self._context, self._run, self._may_save = context, run, may_save
        self._lock = threading.Lock()
        self._credential: Credential | None = None

    def credential(self, *, refused: Credential | None = None) -> Credential:
        """Return the current credential, or a new one if it has expired or the server has refused it."""
        with self._lock:
            if not self._credential or self._credential is refused or self._credential.expiry <= time.time():
                self._credential = self._checked(self._obtain())
            return self._credential

    def _checked(self, credential: Credential) -> Credential:
        self._run.conceal(credential.token)
        # The HTTP library's own complaint would quote the token.
        if not re.fullmatch(r"[ -~]*", credential.token):
            raise Failure(
                "the cluster's token has line ends or unusual characters", "give it exactly as it was issued."
            )
        return credential

    def _obtain(self) -> Credential:
        user = self.user
        if "exec" in user:
            return run_plugin(user["exec"], self._context.cluster)
        certificate = file_or_data(user, "client-certificate")
        own = Credential(certificate=certificate, key=certificate and file_or_data(user, "client-key"))
        if "auth-provider" in user:
            token, expiry = id_token(self._context, self._run, may_save=self._may_save)
            return replace(own, token=token, expiry=expiry)
        if "tokenFile" in user:
            return replace(own, token=self._read_token(), expiry=time.time() + _TOKEN_FILE_SECONDS)
        if "username" in user:
            login = f"{user['username']}:{user.get('password', '')}"
            return replace(own, scheme="Basic", token=base64.b64encode(login.encode()).decode())
        return replace(own, token=user.get("token", "").strip())

    def _read_token(self) -> str:
        """Read tokenFile, which wins over `token` as in kubectl. While it is being replaced, use the last token."""
        last: str = self._credential.token if self._credential else self.user.get("token", "")
        try:
            token = file_or_data(self.user, "tokenFile").decode(errors="replace").strip() or last
        except Failure:
            if not last:
                raise
            return last
        if not token:
            raise Failure(f"the tokenFile {self.user['tokenFile']} is empty", "put a token in it.")
        return token
