"""Internal: UFM's REST API, with its three kinds of login."""

from __future__ import annotations

import base64
import contextlib
import re
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any

from ...._core.contact import Contact, is_transient_status
from ...._core.data import Object
from ...._core.errors import Failure
from ...._core.rest import NoReply, Session, Transient, retry_transient
from ...._core.run import Run


class Client:
    def __init__(self, params: Object, run: Run, before_write: Callable[[], None] = lambda: None) -> None:
        given = {key: value for key, value in params.items() if key.startswith("ufm_") and value not in (None, "")}
        _check_login(given)
        self.url = _origin(given.get("ufm_url", ""))
        self._root = "/ufmRestV3" if "ufm_token" in given else "/ufmRest"
        verify = given.get("ufm_ca_cert", True) if given["ufm_validate_certs"] else False
        if not verify:
            run.warn(f"The certificate of {self.url} is not verified; set ufm_ca_cert and ufm_validate_certs.")
        cert = given.get("ufm_client_cert")
        pair = (cert, given.get("ufm_client_key", cert)) if cert else None
        self._session, self._login = Session(self.url, verify, max(params["timeout"], 30), pair), _login(given, run)
        self._run, self._before_write = run, before_write
        self._contact, self._recovery_seconds = Contact(run, self.url), params["timeout"]

    def close(self) -> None:
        self._session.close()

    def get(self, path: str, shape: type[Any], *, tolerate: Collection[int] = ()) -> Any:
        """GET a path and return its JSON, which must be of type `shape`. A tolerated status gives an empty one."""
        response = self._send("GET", path, None, tolerate)
        with contextlib.suppress(ValueError):
            reply = shape() if response.status_code in tolerate else response.json()
            if isinstance(reply, shape):
                return reply
        raise Failure(f"{self.url} answered GET {path} with something that UFM would not", "check ufm_url.")

    def write(self, method: str, path: str, body: Object | None = None, *, tolerate: Collection[int] = ()) -> bool:
        """Send a write, and return whether UFM accepted it. Releases differ in the status and body of a success."""
        return self._send(method, path, body, tolerate).status_code not in tolerate

    def _send(self, method: str, path: str, body: Object | None, tolerate: Collection[int]) -> Any:
        """Send a request, and retry transient failures. That is safe because every call is idempotent."""
        attempt = partial(self._send_once, method, path, body, tolerate)
        return retry_transient(self._run, attempt, lambda: self._contact.retry_budget(self._recovery_seconds))

    def _send_once(self, method: str, path: str, body: Object | None, tolerate: Collection[int]) -> Any:
        if method != "GET":
            self._before_write()
        try:
            response = self._session.send(method, self._root + path, body, {"Authorization": self._login})
        except NoReply as error:
            trust = "Check ufm_ca_cert, the host name and any client certificate."
            # A handshake that is cut short is a dropped connection like any other.
            kind = Failure if error.is_tls_error and "EOF" not in str(error) else Transient
            fix = trust if error.is_tls_error else "Check that it is up."
            raise kind(f"cannot reach UFM at {self.url}: {str(error)[:300]}.", fix) from None
        self._contact.note_answer()
        status = response.status_code
        if status // 100 == 2 or status in tolerate:
            return response
        refused = status in (302, 401, 403)
        # A reply about the manager's settings may hold its keys.
        detail = "" if refused or path.startswith("/app/") else f" {' '.join(response.text.split())[:200]}"
        fix = "Check the login and its rights." if refused else "See UFM's log."
        kind = Transient if is_transient_status(status) else Failure
        raise kind(f"UFM at {self.url} answered {method} {path[:80]} with {status}{detail}.", fix)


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
        raise Failure("ufm_token has spaces or unusual characters", "give the access_token exactly as UFM issued it.")
    for name in ("ufm_ca_cert", "ufm_client_cert", "ufm_client_key"):
        if name in given and not Path(given[name]).is_file():
            raise Failure(f"{name} does not name a file on the machine that calls UFM", "correct the path.")


def _login(given: Object, run: Run) -> str | None:
    """Return the Authorization header. UFM takes a token as it is, under Basic."""
    credential = given.get("ufm_token", "").strip()
    if "ufm_username" in given:
        credential = base64.b64encode(f"{given['ufm_username']}:{given['ufm_password']}".encode()).decode()
    run.conceal(credential)
    return f"Basic {credential}" if credential else None
