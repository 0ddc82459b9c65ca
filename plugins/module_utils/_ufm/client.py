"""Internal: UFM's REST API, with its three kinds of login."""

from __future__ import annotations

import base64
import contextlib
import importlib.util
import re
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from .._data import Object
from .._errors import Failure
from .._run import Run

with contextlib.suppress(ImportError):
    import requests
    import urllib3

_CONNECT_SECONDS = 5
_RETRIES = 4


class Client:
    def __init__(self, params: Object, run: Run) -> None:
        if importlib.util.find_spec("requests") is None:
            raise Failure(f"UFM's REST API needs requests. To install: {sys.executable} -m pip install requests")
        given = {key: value for key, value in params.items() if key.startswith("ufm_") and value not in (None, "")}
        _check_login(given)
        self.url = _origin(given.get("ufm_url", ""))
        self._base = self.url + ("/ufmRestV3" if "ufm_token" in given else "/ufmRest")
        self._seconds = max(params["timeout"], 30)
        self._verify = given.get("ufm_ca_cert", True) if given["ufm_validate_certs"] else False
        if not self._verify:
            run.warn(f"The certificate of {self.url} is not verified; set ufm_ca_cert and ufm_validate_certs.")
        self._session = _session(given, run)

    def close(self) -> None:
        self._session.close()

    def get(self, path: str, shape: type[Any], *, tolerate: Collection[int] = ()) -> Any:
        """The reply, which must have this shape. An empty one stands for a status that is tolerated."""
        response = self._send("GET", path, None, tolerate)
        with contextlib.suppress(ValueError):
            reply = shape() if response.status_code in tolerate else response.json()
            if isinstance(reply, shape):
                return reply
        raise Failure(f"{self.url} answered GET {path} with something that UFM would not; check ufm_url.")

    def write(self, method: str, path: str, body: Object | None = None, *, tolerate: Collection[int] = ()) -> bool:
        """Whether it was accepted. Releases differ in the status and the body of a success."""
        return self._send(method, path, body, tolerate).status_code not in tolerate

    def _send(self, method: str, path: str, body: Object | None, tolerate: Collection[int]) -> Any:
        try:
            response = self._session.request(
                method,
                self._base + path,
                json=body,
                verify=self._verify,
                timeout=(_CONNECT_SECONDS, self._seconds),
                allow_redirects=False,
            )
        except OSError as error:
            cause = " ".join(str(error).rpartition("Caused by ")[2].split())[:300]
            untrusted = isinstance(error, requests.exceptions.SSLError)
            fix = (
                "Check ufm_ca_cert, the host name and any client certificate." if untrusted else "Check that it is up."
            )
            raise Failure(f"cannot reach UFM at {self.url}: {cause}. {fix}") from None
        status = response.status_code
        if status // 100 == 2 or status in tolerate:
            return response
        refused = status in (302, 401, 403)
        # A reply about the manager's settings may hold its keys.
        detail = "" if refused or path.startswith("/app/") else f" {' '.join(response.text.split())[:200]}"
        fix = "Check the login and its rights." if refused else "See UFM's log."
        raise Failure(f"UFM at {self.url} answered {method} {path[:80]} with {status}{detail}. {fix}")


def _origin(url: str) -> str:
    found = re.fullmatch(r"(?i)(?:https://)?([-\w.]+|\[[0-9a-f:]+\])(:\d{1,5})?(/ufmRest(V\d)?)?/*", url.strip())
    if not found:
        raise Failure("set ufm_url to UFM's HTTPS address, without a login or a path, as in https://ufm.example.com.")
    return f"https://{found[1]}{found[2] or ''}"


def _check_login(given: Object) -> None:
    logins = [name for name in ("ufm_username", "ufm_token", "ufm_client_cert") if name in given]
    if len(logins) != 1 or ("ufm_username" in given) != ("ufm_password" in given):
        raise Failure("give exactly one login: ufm_username with ufm_password, ufm_token, or ufm_client_cert.")
    if not re.fullmatch(r"[!-~]+", given.get("ufm_token", "-").strip()):
        raise Failure("ufm_token has spaces or unusual characters; give the access_token exactly as UFM issued it.")
    for name in ("ufm_ca_cert", "ufm_client_cert", "ufm_client_key"):
        if name in given and not Path(given[name]).is_file():
            raise Failure(f"{name} does not name a file on the machine that calls UFM; correct the path.")


def _session(given: Object, run: Run) -> Any:
    session = requests.Session()
    # Every call states a result, not a step, so each can be repeated.
    retry = urllib3.Retry(
        total=_RETRIES,
        read=1,
        other=0,
        backoff_factor=0.2,
        allowed_methods=None,
        status_forcelist=(429, 500, 502, 503, 504),
        raise_on_status=False,
        respect_retry_after_header=False,
    )
    session.mount("https://", requests.adapters.HTTPAdapter(max_retries=retry))
    credential = given.get("ufm_token", "").strip()
    if "ufm_username" in given:
        login = f"{given['ufm_username']}:{given['ufm_password']}".encode()
        credential = base64.b64encode(login).decode()
    if "ufm_client_cert" in given:
        session.cert = (given["ufm_client_cert"], given.get("ufm_client_key", given["ufm_client_cert"]))
    run.conceal(credential)

    def authorize(request: Any) -> Any:
        # A token goes as it is, under Basic. Without this hook, requests would send a login from ~/.netrc.
        request.headers.update({"Authorization": f"Basic {credential}"} if credential else {})
        return request

    session.auth = authorize
    return session
