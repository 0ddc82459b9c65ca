"""Internal: Run:ai's REST API, with its login, retries and paging."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection
from typing import Any, Callable, TypeVar

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.input import is_blank
from ..._core.rest import Transient, retry_transient
from ..._core.run import Deadline, Run
from ..._kube.wait import Wait
from .options import grant, with_environment
from .replies import Exchange, NoRoute, Reply

T = TypeVar("T")

_ROOT = "/api/v1/"
_PAGE = 500
_LOGINS_PER_REQUEST = 3


class Refused(Failure):
    """Run:ai did not carry out the request."""


class Client:
    """A Run:ai API client that logs in at its first request and whenever the token expires. No token outlives it."""

    def __init__(self, params: Object, run: Run) -> None:
        given = {name: value for name, value in params.items() if not is_blank(value)}
        self._run, self._grant, self._token = run, grant(given), ""
        run.conceal(self._grant.get("password"), self._grant.get("clientSecret"))
        self.timeout = given.get("timeout", 600)
        self._exchange = Exchange(given, run)
        self.url = self._exchange.url

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self._exchange.close()

    def drop_token(self) -> None:
        self._token = ""

    def get(self, path: str, shape: type[T], **query: object) -> T:
        return self._shaped(path, self._retrying(lambda: self._request("GET", path, query=query)), shape)

    def first_served(self, newer: str, older: str) -> str:
        """Return the newer of two paths if this version of Run:ai has it, or else the older."""

        def attempt() -> str:
            with contextlib.suppress(NoRoute):
                if self._send("GET", newer).status != 404:
                    return newer
            self._request("GET", older)
            return older

        return self._retrying(attempt)

    def pages(self, path: str, key: str, more_query: Object | None = None, /, **filters: str) -> list[Object]:
        """Return every item of a paged list whose fields equal the filters."""
        query = {"filterBy": ",".join(f"{field}=={value}" for field, value in filters.items()) or None}
        items: dict[object, Object] = {}
        offset = 0
        while True:
            page = self.get(path, dict, offset=offset, limit=_PAGE, **query, **(more_query or {}))
            if key not in page:
                raise self._unexpected(path)
            found, known = self._shaped(path, page[key] or [], list), len(items)
            items.update((item["id"], item) for item in found)
            offset = page.get("next") or offset + len(found)
            # Not every list gives the next offset, and the total of access rules may count only their page.
            goes_on = page.get("next") or offset < page.get("totalRecords", 0) or len(found) == _PAGE
            if not goes_on or not found:
                return [item for item in items.values() if all(str(item.get(f)) == v for f, v in filters.items())]
            if len(items) == known:
                raise Failure(
                    f"{self.url} sends the same page of {_full(path)} again", "check any cache in front of it."
                )

    def create(self, path: str, body: Object, find: Callable[[], Object | None]) -> Object:
        """Create an object. A POST that may have succeeded is repeated only if `find` does not see its result."""
        was_sent = False

        def attempt() -> Object:
            nonlocal was_sent
            if was_sent and (found := find()):
                return found
            was_sent = True
            return self._shaped(path, self._request("POST", path, body), dict)

        return self._retrying(attempt)

    def update(self, method: str, path: str, body: Any) -> None:
        self._retrying(lambda: self._request(method, path, body))

    def delete(self, path: str, **query: object) -> None:
        self._retrying(lambda: self._request("DELETE", path, query=query, tolerate=(404, 410)))

    def wait(self, goal: str, missing: Callable[[], str | None], advice: str) -> None:
        Wait(self._run, goal, Deadline(self.timeout), lambda: advice).poll(missing)

    def _retrying(self, attempt: Callable[[], T]) -> T:
        try:
            return retry_transient(self._run, attempt, lambda: self.timeout)
        except Transient as error:
            raise Failure(f"gave up after {self.timeout:g} s: {error.cause}", error.fix) from None

    def _request(
        self, method: str, path: str, body: Any = None, *, query: Object | None = None, tolerate: Collection[int] = ()
    ) -> Any:
        reply = self._send(method, path, body, query)
        if reply.status // 100 == 2 or reply.status in tolerate:
            return reply.body
        fix = {
            401: "It rejects the tokens that it has just issued; check the clocks and pods of the control plane.",
            403: f"Give {self._who} a role that allows this, such as System administrator.",
        }.get(reply.status, "Correct what it names, and run again.")
        raise self._refusal(method, path, reply, fix)

    def _send(self, method: str, path: str, body: Any = None, query: Object | None = None) -> Reply:
        for __ in range(_LOGINS_PER_REQUEST):
            self._token = self._token or self._log_in()
            reply = self._exchange.send(method, _full(path), body, query, self._token)
            if reply.status != 401:
                break
            self.drop_token()
        return reply

    def _log_in(self) -> str:
        reply = self._exchange.send("POST", f"{_ROOT}token", self._grant)
        # Never repeated: wrong passwords lock an account.
        if reply.status in (400, 401, 403):
            options = "runai_username and runai_password"
            if "clientID" in self._grant:
                options = "runai_client_id and runai_client_secret"
            raise self._refusal("POST", "token", reply, f"It refuses the login of {self._who}; check {options}.")
        token = reply.body.get("accessToken") if isinstance(reply.body, dict) else None
        if not token or not isinstance(token, str):
            raise self._unexpected("token")
        self._run.conceal(token)
        return token

    @property
    def _who(self) -> str:
        return str(self._grant.get("username") or self._grant["clientID"])

    def _refusal(self, method: str, path: str, reply: Reply, fix: str) -> Refused:
        return Refused(f"{self._exchange.describe(method, _full(path), reply)}.", fix)

    def _shaped(self, path: str, body: object, shape: type[T]) -> T:
        if not isinstance(body, shape) or (isinstance(body, list) and not all(isinstance(x, dict) for x in body)):
            raise self._unexpected(path)
        return body

    def _unexpected(self, path: str) -> Failure:
        return Failure(f"{self.url} answered {_full(path)} with something that Run:ai would not", "check runai_url.")


def _full(path: str) -> str:
    return path if path.startswith("/") else _ROOT + path


def log_in(params: Object, run: Run) -> Client:
    """Return a client for a module's options, which fall back to environment variables."""
    return Client(with_environment(params, os.environ), run)
