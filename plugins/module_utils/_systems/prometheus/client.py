"""Internal: ask Prometheus for a value in each minute, directly or through the host's API server."""

from __future__ import annotations

import contextlib
import ipaddress
import re
from collections.abc import Iterator
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from ..._core.contact import Contact, is_transient_status
from ..._core.data import Object
from ..._core.errors import Failure, about, printable
from ..._core.rest import NoReply, Session, Transient, retry_transient
from ..._core.run import Run
from ..._core.scratch import nameless_file, path_of
from ..._core.spans import HOUR, MINUTE, Span
from ..._kube.client import Kube
from ..._kube.conflicts import RECOVERY_SECONDS

# Short enough for Prometheus's limit of 50 million samples in a query, and for a reply to fit in little memory.
_WINDOW = 6 * HOUR
_REPLY_SECONDS = 150
_URL = re.compile(r"https?://([-\w.]+|\[[0-9a-f:]+\])(:[1-9]\d{0,4})?(/[-\w.~/]*)?", re.ASCII | re.IGNORECASE)
_SERVICE = re.compile(r"([-a-z0-9]+)\.([-a-z0-9]+)\.svc(\.cluster\.local\.?)?")


def read_url(what: str, value: object) -> str:
    found = _URL.fullmatch(str(value).strip())
    if found and int((found[2] or ":0")[1:]) <= 65535:
        with contextlib.suppress(ValueError):
            if found[1].startswith("["):
                ipaddress.IPv6Address(found[1][1:-1])
            return found[0].rstrip("/")
    # The message does not quote the value, which may hold a password.
    raise Failure(
        f"{what} is not an address", "write it like https://prometheus.example.com, with no login and no query."
    )


def is_private_channel(url: str) -> bool:
    """Say whether nobody on the network can read what is sent to this address."""
    parts = urlsplit(url)
    with contextlib.suppress(ValueError):
        return (
            parts.scheme == "https"
            or parts.hostname == "localhost"
            or ipaddress.ip_address(str(parts.hostname)).is_loopback
        )
    return False


class Prometheus(contextlib.ExitStack):
    """A Service's name is reached through the host, unless there is a token or an authority, which that would drop."""

    def __init__(self, kube: Kube, run: Run, url: str, token: str = "", ca_cert: str = "") -> None:
        super().__init__()
        self.url, self.queries = url, 0
        self._kube, self._run, self._contact = kube, run, Contact(run, url)
        self._proxy = "" if token or ca_cert else _proxy_path(url)
        if not self._proxy:
            verify = path_of(self.enter_context(nameless_file(ca_cert.encode()))) if ca_cert else True
            self._session = self.enter_context(Session(url, verify, _REPLY_SECONDS))
            self._headers = {"Authorization": f"Bearer {token}" if token else None}

    def minutes(self, query: str, period: Span) -> Iterator[tuple[Object, Span]]:
        """Yield each series' labels with each stretch of minutes in which it has one value, as text.

        The query runs in the last millisecond of a minute, so that `[1m]` in it covers that very minute.
        """
        for start in range(period.start, period.end, _WINDOW):
            window = Span(start, min(start + _WINDOW, period.end))
            times = {"start": f"{start + MINUTE - 1}.999", "end": f"{window.end - 1}.999", "step": MINUTE}
            for series in self._ask("query_range", {"query": query, **times})["result"]:
                for span in _stretches(series["values"], window):
                    yield series["metric"], span

    def label_names(self, selector: str, period: Span) -> list[str]:
        return list(self._ask("labels", {"match[]": selector, "start": period.start, "end": period.end}) or [])

    def _ask(self, endpoint: str, query: Object) -> Any:
        self.queries += 1
        path = f"/api/v1/{endpoint}"
        if self._proxy:
            with about(f"Prometheus at {self.url}, asked through the host"):
                reply = self._kube.request("GET", self._proxy + path, query=query)
        else:
            budget = partial(self._contact.retry_budget, RECOVERY_SECONDS)
            reply = retry_transient(self._run, partial(self._ask_once, path, query), budget)
        if not isinstance(reply, dict) or reply.get("status") != "success":
            raise Failure(f"{self.url} does not answer as Prometheus would", "check usage_prometheus_url.")
        # A server that combines several stores only warns when one of them is down.
        if reply.get("warnings"):
            warning = printable(str(reply["warnings"][0]))[:200]
            raise Failure(f"Prometheus at {self.url} may have left data out: {warning}", "mend that and run again.")
        return reply.get("data")

    def _ask_once(self, path: str, query: Object) -> Any:
        try:
            response = self._session.send("GET", path, None, self._headers, query)
        except NoReply as error:
            # A handshake that is cut short is a dropped connection like any other.
            is_untrusted = error.is_tls_error and "EOF" not in str(error)
            fix = (
                "Check usage_prometheus_ca_cert." if is_untrusted else "Check usage_prometheus_url, and that it is up."
            )
            cause = f"cannot reach Prometheus at {self.url}: {str(error)[:300]}."
            raise (Failure if is_untrusted else Transient)(cause, fix) from None
        self._contact.note_answer()
        status, reply = response.status_code, None
        with contextlib.suppress(ValueError):
            reply = response.json()
        if status == 200:
            return reply
        said = f" ({printable(str(reply['error']))[:200]})" if isinstance(reply, dict) and "error" in reply else ""
        fix = "See its log." if said else "Check usage_prometheus_url."
        raise (Transient if is_transient_status(status) else Failure)(
            f"Prometheus at {self.url} answered {status}{said}.",
            "Check usage_prometheus_token." if status in (401, 403) else fix,
        )


def _proxy_path(url: str) -> str:
    parts = urlsplit(url)
    if not (service := _SERVICE.fullmatch(str(parts.hostname))):
        return ""
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return f"/api/v1/namespaces/{service[2]}/services/{parts.scheme}:{service[1]}:{port}/proxy{parts.path}"


def _stretches(points: list[list[Any]], window: Span) -> Iterator[Span]:
    start = end = value = None
    for time, sample in points:
        minute = int(time) // MINUTE * MINUTE
        if not window.start <= minute < window.end:
            continue
        if minute != end or sample != value:
            if start is not None and end is not None:
                yield Span(start, end, value)
            start, value = minute, sample
        end = minute + MINUTE
    if start is not None and end is not None:
        yield Span(start, end, value)
