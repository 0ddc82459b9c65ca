"""Internal: the one HTTPS transport for the REST APIs outside Kubernetes, with its retries."""

from __future__ import annotations

import contextlib
import importlib.util
import random
import sys
import time
from typing import Any, Callable, TypeVar
from urllib.parse import urlsplit

from .data import Object
from .errors import Failure
from .run import Run

with contextlib.suppress(ImportError):
    import requests

T = TypeVar("T")

_CONNECT_SECONDS = 10
_LONGEST_PAUSE = 5


class Transient(Failure):
    """A transient failure: the request may or may not have been carried out, and a retry may succeed."""


class NoReply(Exception):
    """A request got no answer. The text is the network's own cause."""

    def __init__(self, error: OSError) -> None:
        super().__init__(" ".join(str(error).rpartition("Caused by ")[2].split()))
        self.is_tls_error = isinstance(error, requests.exceptions.SSLError)


class Session(contextlib.ExitStack):
    """Sends requests to one origin. It follows no redirect, and takes no login from ~/.netrc."""

    def __init__(
        self, origin: str, verify: str | bool, reply_seconds: float, client_cert: tuple[str, str] | None = None
    ) -> None:
        if importlib.util.find_spec("requests") is None:
            raise Failure("its REST API needs requests.", f"To install: {sys.executable} -m pip install requests")
        super().__init__()
        self._origin, self._verify, self._timeout = origin, verify, (_CONNECT_SECONDS, reply_seconds)
        self._session = self.enter_context(requests.Session())
        self._session.auth, self._session.cert = lambda request: request, client_cert

    def dial(self, origin: str) -> None:
        """Connect to another origin with no proxy, but keep the first one's name for the Host header and TLS checks."""
        own, self._origin = urlsplit(self._origin), origin
        self._session.trust_env = False
        self._session.headers["Host"] = own.netloc
        self._session.get_adapter(origin).poolmanager.connection_pool_kw["server_hostname"] = own.hostname

    def send(self, method: str, path: str, body: Any, headers: Object, query: Object | None = None) -> Any:
        """Return the response, whatever its status. A header that is None is left out."""
        options = {"verify": self._verify, "timeout": self._timeout, "allow_redirects": False}
        try:
            return self._session.request(method, self._origin + path, query, json=body, headers=headers, **options)
        except OSError as error:
            raise NoReply(error) from None


def retry_transient(run: Run, attempt: Callable[[], T], budget: Callable[[], float]) -> T:
    """Repeat an attempt until it has no transient failure, or the budget of seconds is used up."""
    start, tries = time.monotonic(), 0
    while True:
        try:
            return attempt()
        except Transient as failure:
            tries += 1
            if time.monotonic() - start >= budget():
                raise
            if tries % 5 == 1:
                run.progress(f"trying again: {failure}")
            time.sleep(random.uniform(0.5, 1) * min(0.1 * 2 ** min(tries, 10), budget() / 10, _LONGEST_PAUSE))
