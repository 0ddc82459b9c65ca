"""Internal: the one Kubernetes client. Objects are plain dictionaries, and passing faults are retried."""

from __future__ import annotations

import contextlib
import copy
import json
from collections.abc import Iterator, Sequence
from typing import Any, Callable, TypeVar

from .._data import Object
from .._errors import Failure
from .._names import MANAGER
from .._run import Run
from .kinds import BUILT_IN, Kind, group_path
from .objects import name_of, namespace_of

with contextlib.suppress(ImportError):
    import tenacity
    import urllib3
    from kubernetes.client import ApiClient
    from kubernetes.dynamic import DynamicClient
    from kubernetes.dynamic.exceptions import DynamicApiError
    from kubernetes.watch.watch import iter_resp_lines

T = TypeVar("T")

# A cluster that never answered is most likely a wrong address. One that did gets time to restart a webhook or itself.
FIRST_CONTACT_SECONDS = 3
RECOVERY_SECONDS = 120
_CONNECT_SECONDS = 5
_READ_SECONDS = 60
_PAGE_SIZE = 500
_WRITE = {"fieldManager": MANAGER, "fieldValidation": "Strict"}


class ApiError(Failure):
    """The API server refused a request, or could not be reached (status 0)."""

    def __init__(self, message: str, status: int, *, passing: bool) -> None:
        super().__init__(message)
        self.status = status
        self.passing = passing


class Kube:
    def __init__(self, configuration: Any, run: Run, as_user: str | None, as_groups: Sequence[str]) -> None:
        configuration.retries = False
        self.configuration = configuration
        self.as_user, self.as_groups = as_user, list(as_groups)
        self.before_write: Callable[[], None] = lambda: None
        self.recovery_seconds = RECOVERY_SECONDS
        self.run = run
        self._api = ApiClient(configuration)
        self._api.user_agent = MANAGER
        if as_user:
            _impersonate(self._api.rest_client.pool_manager, as_user, as_groups)
        # Discovery on demand is cheaper than the library's, which also caches to a file that forks would share.
        self._dynamic = DynamicClient(self._api, discoverer=lambda *_: None)
        self._kinds = dict(BUILT_IN)
        self._has_answered = False

    def close(self) -> None:
        self._api.rest_client.pool_manager.clear()

    def at(self, host: str) -> Kube:
        """A client with the same credentials, for another API behind the same proxy."""
        configuration = copy.copy(self.configuration)
        configuration.host = host
        return Kube(configuration, self.run, self.as_user, self.as_groups)

    def get(self, kind: Kind, name: str, namespace: str | None = None) -> Object | None:
        found: Object | None = self._unless_missing("GET", kind.path(namespace, name))
        return found

    def find(self, kind: Kind, namespace: str | None = None, *, labels: str = "", fields: str = "") -> list[Object]:
        """The matching objects; none if the cluster does not serve the kind."""
        return self.snapshot(kind, namespace, labels=labels, fields=fields)[0]

    def snapshot(self, kind: Kind, namespace: str | None, *, labels: str, fields: str) -> tuple[list[Object], str]:
        """The matching objects, and the version to watch them from."""
        query = {"labelSelector": labels, "fieldSelector": fields, "limit": _PAGE_SIZE}
        items: list[Object] = []
        while page := self._unless_missing("GET", kind.path(namespace), query=query):
            items += [{"apiVersion": kind.api_version, "kind": kind.name, **item} for item in page.get("items") or []]
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return items, page["metadata"].get("resourceVersion", "")
        return items, ""

    def watch(
        self, kind: Kind, namespace: str | None, *, labels: str, fields: str, since: str, seconds: int
    ) -> Iterator[Object]:
        """Events after a snapshot. It just ends if the watch breaks or expires, so take a new snapshot then."""
        query = {"labelSelector": labels, "fieldSelector": fields, "resourceVersion": since, "timeoutSeconds": seconds}
        try:
            response = self._send("GET", kind.path(namespace), None, {**query, "watch": "true"}, None, seconds + 5)
            with contextlib.closing(response):
                for line in filter(None, iter_resp_lines(response)):
                    event = json.loads(line)
                    if event["type"] == "ERROR":
                        return
                    yield event
        except (DynamicApiError, urllib3.exceptions.HTTPError, ValueError):
            return

    def create(self, kind: Kind, body: Object) -> Object:
        return dict(self.request("POST", kind.path(namespace_of(body)), body, query=_WRITE))

    def replace(self, kind: Kind, body: Object) -> Object:
        return dict(self.request("PUT", kind.path(namespace_of(body), name_of(body)), body, query=_WRITE))

    def apply(self, kind: Kind, body: Object) -> Object:
        """Server-side apply, taking over the fields that the body sets."""
        path, query = kind.path(namespace_of(body), name_of(body)), {**_WRITE, "force": "true"}
        return dict(self.request("PATCH", path, body, query=query, content_type="application/apply-patch+yaml"))

    def patch(self, kind: Kind, item: Object, changes: Object) -> Object:
        """Merge changes into an object, with a conflict if it has changed since it was read."""
        metadata = {**changes.get("metadata", {}), "resourceVersion": item["metadata"]["resourceVersion"]}
        path, body = kind.path(namespace_of(item), name_of(item)), {**changes, "metadata": metadata}
        return dict(self.request("PATCH", path, body, query=_WRITE, content_type="application/merge-patch+json"))

    def delete(self, kind: Kind, item: Object, *, unchanged: bool = False) -> None:
        """Delete an object if it is still there; with `unchanged`, a conflict if it has changed since it was read."""
        options: Object = {"propagationPolicy": "Background"}
        if unchanged:
            options["preconditions"] = {"resourceVersion": item["metadata"]["resourceVersion"]}
        self._unless_missing("DELETE", kind.path(namespace_of(item), name_of(item)), options)

    def kind(self, api_version: str, name: str) -> Kind | None:
        """Look a kind up, or None if the cluster does not serve it."""
        if (api_version, name) not in self._kinds:
            for served in (self._unless_missing("GET", group_path(api_version)) or {}).get("resources", []):
                if "/" not in served["name"]:
                    kind = Kind(api_version, served["kind"], served["name"], served["namespaced"])
                    self._kinds[api_version, kind.name] = kind
        return self._kinds.get((api_version, name))

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Object | None = None,
        content_type: str | None = None,
        retry: bool = True,
    ) -> Any:
        """The parsed reply, or its text if it is not JSON."""
        patience = 0 if not retry else self.recovery_seconds if self._has_answered else FIRST_CONTACT_SECONDS
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: isinstance(error, ApiError) and error.passing),
            stop=tenacity.stop_after_delay(patience),
            wait=tenacity.wait_random_exponential(multiplier=0.1, max=patience / 24),
            before_sleep=self._report_retry,
            reraise=True,
        )
        return retrying(self._request_once, method, path, body, query or {}, content_type)

    def _report_retry(self, state: tenacity.RetryCallState) -> None:
        if state.outcome and self._has_answered and state.attempt_number % 5 == 0:
            self.run.progress(f"trying again: {state.outcome.exception()}")

    def _unless_missing(self, method: str, path: str, body: Any = None, *, query: Object | None = None) -> Any:
        try:
            return self.request(method, path, body, query=query)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def _request_once(self, method: str, path: str, body: Any, query: Object, content_type: str | None) -> Any:
        if method != "GET":
            self.before_write()
        try:
            read_seconds = _READ_SECONDS if self._has_answered else 2 * _CONNECT_SECONDS
            response = self._send(method, path, body, query, content_type, read_seconds)
            text = response.data.decode(errors="replace")
        except DynamicApiError as error:
            self._has_answered |= bool(error.status)
            raise self._refusal(method, path, error) if error.status else self._unreachable(error.reason) from None
        except urllib3.exceptions.HTTPError as error:
            raise self._unreachable(str(error)) from None
        self._has_answered = True
        return json.loads(text) if "json" in response.headers.get("Content-Type", "") else text

    def _send(self, method: str, path: str, body: Any, query: Object, content_type: str | None, seconds: int) -> Any:
        return self._dynamic.request(
            method,
            path,
            body=body,
            query_params=[(key, value) for key, value in query.items() if value],
            header_params={"Accept": "application/json, */*"},
            content_type=content_type,
            serialize=False,
            _request_timeout=(_CONNECT_SECONDS, seconds),
        )

    def _unreachable(self, reason: str) -> ApiError:
        untrusted = "CERTIFICATE_VERIFY_FAILED" in reason
        fix = "Check ca_cert and the host name." if untrusted else "Check the address, and that the cluster is up."
        cause = " ".join(reason.rpartition("): ")[2].split())
        return ApiError(
            f"cannot reach the cluster at {self.configuration.host}: {cause}. {fix}", 0, passing=not untrusted
        )

    def _refusal(self, method: str, path: str, error: Any) -> ApiError:
        try:
            status = json.loads(error.body)
            cause = "; ".join([status["message"], *_budget_causes(status)])
        except (ValueError, TypeError, KeyError):
            cause = str(error.reason)
        fix = {401: " Check the credentials.", 403: " Check this account's rights."}.get(error.status, "")
        message = f"{self.configuration.host} answered {method} {path} with {error.status}: {cause.rstrip('.')}.{fix}"
        return ApiError(message, error.status, passing=error.status == 429 or error.status >= 500)


def _budget_causes(status: Object) -> list[str]:
    causes = (status.get("details") or {}).get("causes") or []
    return [cause["message"] for cause in causes if cause.get("reason") == "DisruptionBudget"]


def _impersonate(pool: Any, user: str, groups: Sequence[str]) -> None:
    """The library keeps headers in a dictionary, but each group needs a header line of its own."""
    request = pool.request

    def impersonating(*args: Any, headers: Object, **kwargs: Any) -> Any:
        lines = urllib3.HTTPHeaderDict({**headers, "Impersonate-User": user})
        for group in groups:
            lines.add("Impersonate-Group", group)
        return request(*args, headers=lines, **kwargs)

    pool.request = impersonating


def retry_conflicts(attempt: Callable[[], T]) -> T:
    """Repeat a read, compare and write until no other writer gets in between."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, ApiError) and error.status == 409),
        stop=tenacity.stop_after_delay(RECOVERY_SECONDS),
        wait=tenacity.wait_random_exponential(multiplier=0.02, max=1),
        reraise=True,
    )
    return retrying(attempt)
