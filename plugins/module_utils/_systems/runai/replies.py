"""Internal: tell Run:ai's own replies from a proxy's, and transient failures from permanent ones."""

from __future__ import annotations

import contextlib
import re
from dataclasses import dataclass
from typing import Any

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.input import certificates
from ..._core.rest import NoReply, Session, Transient
from ..._core.run import Run
from ..._core.scratch import scratch_folder
from .options import dialled_origin, origin

_REPLY_SECONDS = 60


class Untrusted(Failure):
    """The certificate that was served is not the expected one. Nothing was sent."""


class NoRoute(Transient):
    """Something else than the API answered: it is not up yet, or this version lacks the route."""


@dataclass(frozen=True)
class Reply:
    """What Run:ai itself answered, as opposed to a proxy in front of it."""

    status: int
    body: Any


class Exchange:
    def __init__(self, given: Object, run: Run) -> None:
        self._run, self._exits = run, contextlib.ExitStack()
        self.url, verify = origin(given.get("runai_url", "")), given.get("runai_validate_certs", True)
        if not verify:
            run.warn(f"The certificate of {self.url} is not verified; set runai_ca_cert and runai_validate_certs.")
        elif "runai_ca_cert" in given:
            verify = self._as_file(certificates("runai_ca_cert", given["runai_ca_cert"]))
        self._session = self._exits.enter_context(Session(self.url, verify, _REPLY_SECONDS))
        if "runai_address" in given:
            self._session.dial(dialled_origin(self.url, given["runai_address"]))

    def close(self) -> None:
        self._exits.close()

    def send(self, method: str, path: str, body: Any = None, query: Object | None = None, token: str = "") -> Reply:
        headers = {"Accept": "application/json", "Authorization": f"Bearer {token}" if token else None}
        try:
            response = self._session.send(method, path, body, headers, query)
        except NoReply as error:
            raise self._unreachable(str(error)) from None
        status = response.status_code
        try:
            reply = Reply(status, response.json() if response.content or status not in (202, 204, 401) else None)
        except ValueError:
            raise self._not_the_api(f"{method} {path}", status, response.text) from None
        if status == 429 or status >= 500:
            raise Transient(f"{self.describe(method, path, reply)}.", "See the pods in namespace runai-backend.")
        return reply

    def describe(self, method: str, path: str, reply: Reply) -> str:
        body = reply.body if isinstance(reply.body, dict) else {}
        reason = self._quote(" ".join(str(body[key]) for key in ("message", "details") if body.get(key)))
        return f"Run:ai at {self.url} answered {method} {path} with {reply.status}" + (f" ({reason})" if reason else "")

    def _unreachable(self, text: str) -> Failure:
        distrust = re.search(r"certificate verify failed: ([^(]*)|(hostname .* doesn't match[^\")]*)", text)
        if distrust:
            return Untrusted(
                f"the certificate of {self.url} is not trusted: {self._quote(distrust[1] or distrust[2])}.",
                "Set runai_ca_cert to the authority that signed it, and runai_url to a name that it holds.",
            )
        cause = self._quote(re.sub(r"<[^>]*>[:,]? ?", "", text))
        return Transient(f"no reply from Run:ai at {self.url}: {cause}.", "Check runai_url and that it is up.")

    def _not_the_api(self, request: str, status: int, text: str) -> Failure:
        title = re.search(r"(?i)<title>([^<]*)", text[:4096])
        page = f"the page '{self._quote(title[1])}'" if title else "something else"
        # An ingress controller sends such pages until the API is up. A redirect or a refusal will stay.
        kind = Transient if status // 100 in (2, 5) or status in (404, 408, 429) else Failure
        return (NoRoute if status in (200, 404) else kind)(
            f"{self.url} answered {request} with {status} and {page}, not with Run:ai's JSON.",
            "Check runai_url, and any ingress or proxy in front of the control plane.",
        )

    def _quote(self, text: str) -> str:
        # Redacted first, since the cut could leave the start of a secret.
        return " ".join(self._run.redact(text).split())[:300].rstrip(".")

    def _as_file(self, pem: str) -> str:
        path = self._exits.enter_context(scratch_folder()) / "ca.pem"
        path.write_text(pem)
        return str(path)
