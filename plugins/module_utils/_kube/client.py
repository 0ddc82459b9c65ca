"""Internal: the one Kubernetes client. Objects are plain dictionaries, and transient faults are retried."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Callable, TypeVar
from urllib.parse import quote, urlencode

from .._core.contact import Contact, is_transient_status
from .._core.data import Object
from .._core.names import MANAGER
from .._core.run import Run
from .api_error import ApiError
from .compare import drift, is_patched
from .conflicts import RECOVERY_SECONDS, retry_conflicts
from .kinds import BUILT_IN, NODE, SECRET, Kind, group_path
from .listing import slim
from .node_cache import NodeCache
from .objects import is_terminating, name_of, namespace_of
from .selectors import parse_selector, selects
from .transport import Configuration, Transport

with contextlib.suppress(ImportError):
    import tenacity
    import urllib3
    from kubernetes.watch.watch import iter_resp_lines

T = TypeVar("T")

# The forms in which a server can send objects. One that lacks a form sends them whole.
WHOLE = "application/json, */*"
METADATA = f"application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1, {WHOLE}"
NODES_OF_PODS = f"application/json;as=Table;g=meta.k8s.io;v=v1, {WHOLE}"
"""Each pod's metadata and spec.nodeName, from the table that kubectl prints."""

_CONNECT_SECONDS = 5
_READ_SECONDS = 60
_LONGEST_RETRY_AFTER = 10
_PAGE_SIZE = 500
# Each of Helm's records holds a whole chart.
_SECRETS_IN_A_PAGE = 100
_LISTINGS = 5
_WRITE = {"fieldManager": MANAGER, "fieldValidation": "Strict"}
_NO_RIGHT = re.compile(r'forbidden: User ".*" cannot ')


class _Refused(Exception):
    """Holds a response that is no success."""

    def __init__(self, response: Any) -> None:
        self.status: int = response.status
        self.reason, self.headers, self.body = response.reason, response.headers, response.data


class Kube:
    def __init__(
        self,
        configuration: Configuration,
        run: Run,
        as_user: str | None,
        as_groups: Sequence[str],
        proxy_headers: Object | None = None,
    ) -> None:
        self.configuration = configuration
        self.as_user, self.as_groups = as_user, list(as_groups)
        self.proxy_headers = proxy_headers
        """The option as it was given, for connections to other clusters behind the same proxy."""
        self.before_write: Callable[[], None] = lambda: None
        self.recovery_seconds = RECOVERY_SECONDS
        self.run = run
        self._transport = Transport(configuration, configuration.impersonation(as_user, as_groups))
        self._kinds = dict(BUILT_IN)
        self._contact = Contact(run, configuration.host)
        self.node_cache = NodeCache(run, configuration.host)

    def close(self) -> None:
        self._transport.clear()

    def at(self, host: str) -> Kube:
        """Return a client with the same credentials, for another API behind the same proxy."""
        return Kube(replace(self.configuration, host=host), self.run, self.as_user, self.as_groups, self.proxy_headers)

    def acting_as(self, user: str) -> Kube:
        """Return a client that impersonates a user over this one's connections, so there is nothing to close."""
        other = Kube(self.configuration, self.run, user, (), self.proxy_headers)
        other.recovery_seconds = self.recovery_seconds
        other._transport.share_connections(self._transport)
        return other

    @property
    def live(self) -> Kube:
        """Return a client that sees the cluster as it is now, which a view does not."""
        return self

    def once(self, derive: Callable[..., T], *arguments: Hashable) -> T:
        """Return `derive(self, *arguments)`. A view, whose objects never change, works it out once for all callers."""
        return derive(self, *arguments)

    def get(self, kind: Kind, name: str, namespace: str | None = None) -> Object | None:
        found: Object | None = self._unless_missing("GET", kind.path(namespace, name))
        return found

    def find(self, kind: Kind, namespace: str | None = None, *, labels: str = "", fields: str = "") -> list[Object]:
        """List the matching objects. The list is empty if the cluster does not serve the kind."""
        if kind == NODE and self.node_cache.is_on and not fields:
            terms = parse_selector(labels)
            nodes = self.node_cache.nodes(lambda: self.collect(lambda found: list(map(slim, found)), NODE))
            return [node for node in nodes if selects(terms, node["metadata"].get("labels", {}))]
        return self.snapshot(kind, namespace, labels=labels, fields=fields)[0]

    def find_metadata(self, kind: Kind, namespace: str | None = None, *, labels: str = "") -> list[Object]:
        """List only the metadata of the matching objects, so that no Secret's data is read."""
        return self.collect(list, kind, namespace, labels=labels, form=METADATA)

    def snapshot(self, kind: Kind, namespace: str | None, *, labels: str, fields: str) -> tuple[list[Object], str]:
        """Return the matching objects, and the resource version to watch them from."""

        def read() -> tuple[list[Object], str]:
            pages = list(self._pages(kind, namespace, labels, fields, WHOLE))
            items = [item for page in pages for item in _items_in(page, kind)]
            return items, pages[-1]["metadata"].get("resourceVersion", "") if pages else ""

        return _until_whole(read)

    def collect(
        self,
        gather: Callable[[Iterator[Object]], T],
        kind: Kind,
        namespace: str | None = None,
        *,
        labels: str = "",
        fields: str = "",
        form: str = WHOLE,
    ) -> T:
        """Hand the matching objects to a function, with one page in memory at a time. It may be called again."""
        return _until_whole(
            lambda: gather(
                item for page in self._pages(kind, namespace, labels, fields, form) for item in _items_in(page, kind)
            )
        )

    def _pages(self, kind: Kind, namespace: str | None, labels: str, fields: str, form: str) -> Iterator[Object]:
        size = _SECRETS_IN_A_PAGE if kind == SECRET and form == WHOLE else _PAGE_SIZE
        query = {"labelSelector": labels, "fieldSelector": fields, "limit": size}
        while page := self._unless_missing("GET", kind.path(namespace), query=query, form=form):
            yield page
            query = {**query, "continue": page["metadata"].get("continue")}
            if not query["continue"]:
                return

    def watch(
        self, kind: Kind, namespace: str | None, *, labels: str, fields: str, since: str, seconds: int
    ) -> Iterator[Object]:
        """Yield the events after a snapshot. Ends silently if the watch breaks or expires; take a new snapshot then."""
        query = {"labelSelector": labels, "fieldSelector": fields, "resourceVersion": since, "timeoutSeconds": seconds}
        try:
            response = self._send("GET", kind.path(namespace), None, {**query, "watch": "true"}, None, seconds + 5)
            with contextlib.closing(response):
                for line in filter(None, iter_resp_lines(response)):
                    event = json.loads(line)
                    if event["type"] == "ERROR":
                        return
                    yield event
        except (_Refused, urllib3.exceptions.HTTPError, ValueError):
            return

    def create(self, kind: Kind, body: Object) -> Object:
        def is_done(live: Object) -> bool:
            return not is_terminating(live) and drift({"kind": kind.name, **body}, live) is None

        return self._write_once(kind, body, is_done, "POST", body)

    def replace(self, kind: Kind, body: Object) -> Object:
        def is_done(live: Object) -> bool:
            content = body.keys() - {"metadata", "status"}
            return drift(body, live) is None and all(live.get(key) == body[key] for key in content)

        return self._write_once(kind, body, is_done, "PUT", body)

    def apply(self, kind: Kind, body: Object) -> Object:
        """Apply an object server-side, taking over the fields that the body sets."""
        path, query = kind.path(namespace_of(body), name_of(body)), {**_WRITE, "force": "true"}
        return dict(self.request("PATCH", path, body, query=query, content_type="application/apply-patch+yaml"))

    def patch(self, kind: Kind, item: Object, changes: Object, *, strict: bool = True) -> Object:
        """Merge changes into an object, with a conflict if it has changed since it was read."""
        metadata = {**changes.get("metadata", {}), "resourceVersion": item["metadata"]["resourceVersion"]}
        body, merge_patch = {**changes, "metadata": metadata}, "application/merge-patch+json"
        query = _WRITE if strict else {**_WRITE, "fieldValidation": "Ignore"}
        return self._write_once(kind, item, lambda live: is_patched(live, changes), "PATCH", body, merge_patch, query)

    def edit(
        self, kind: Kind, name: str, namespace: str | None, changes_for: Callable[[Object], Object | None]
    ) -> Object | None:
        """Read an object and patch it, again after a conflict. Return None if it is missing or needs no change."""

        def attempt() -> Object | None:
            live = self.get(kind, name, namespace)
            changes = live and changes_for(live)
            return self.patch(kind, live, changes) if live and changes else None

        return retry_conflicts(attempt)

    def delete(self, kind: Kind, item: Object, *, unchanged: bool = False) -> None:
        """Delete an object if it exists. With `unchanged`, raise a conflict if it has changed since it was read."""
        options: Object = {"propagationPolicy": "Background"}
        if unchanged:
            options["preconditions"] = {"resourceVersion": item["metadata"]["resourceVersion"]}
        try:
            self._unless_missing("DELETE", kind.path(namespace_of(item), name_of(item)), options)
        except ApiError as error:
            self._written_before(error, kind, item, is_terminating)

    def is_starting(self) -> bool:
        """Say whether the server is down or starting. Until it has read its roles, it refuses even this request."""
        try:
            self._send("GET", "/readyz", None, {}, None, _CONNECT_SECONDS).read()
        except _Refused as error:
            return error.status == 403 or is_transient_status(error.status)
        except urllib3.exceptions.HTTPError:
            return True
        return False

    def kind(self, api_version: str, name: str) -> Kind | None:
        """Look a kind up, or return None if the cluster does not serve it."""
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
        form: str = WHOLE,
    ) -> Any:
        """Send a request, retrying transient faults. Return the parsed reply, or its text if it is not JSON."""

        def retry_budget() -> float:
            return self._contact.retry_budget(self.recovery_seconds) if retry else 0

        def pause(state: Any) -> float:
            backoff = tenacity.wait_random_exponential(multiplier=0.1, max=retry_budget() / 24)(state)
            return float(backoff + min(state.outcome.exception().retry_after, _LONGEST_RETRY_AFTER))

        for attempt in tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: isinstance(error, ApiError) and error.is_transient),
            stop=lambda state: (state.seconds_since_start or 0) >= retry_budget(),
            wait=pause,
            before_sleep=self._report_retry,
            reraise=True,
        ):
            with attempt:
                try:
                    reply = self._request_once(method, path, body, query or {}, content_type, form)
                except ApiError as error:
                    error.follows_fault = attempt.retry_state.attempt_number > 1
                    raise
        return reply

    def upgrade(self, path: str, headers: Object) -> Any:
        """Ask to switch protocols, and return the reply, whose connection is then the caller's."""
        timeout = urllib3.Timeout(connect=_CONNECT_SECONDS, read=2 * _CONNECT_SECONDS)
        url = self.configuration.host + path
        try:
            response = self._transport.request("GET", url, headers=headers, preload_content=False, timeout=timeout)
            if response.status != 101:
                raise self._refusal("GET", path, _Refused(response))
        except urllib3.exceptions.HTTPError as error:
            raise self._unreachable(str(error)) from None
        return response

    def _write_once(
        self,
        kind: Kind,
        item: Object,
        is_done: Callable[[Object], bool],
        method: str,
        body: Object,
        content_type: str | None = None,
        query: Object = _WRITE,
    ) -> Object:
        """Send a write that is not idempotent. A retry that conflicts with its own first attempt counts as done."""
        path = kind.path(namespace_of(item), None if method == "POST" else name_of(item))
        try:
            return dict(self.request(method, path, body, query=query, content_type=content_type))
        except ApiError as error:
            error.is_conflict |= error.status == 404 and method != "POST"
            return self._written_before(error, kind, item, is_done)

    def _written_before(self, error: ApiError, kind: Kind, item: Object, is_done: Callable[[Object], bool]) -> Object:
        """Return the object if the error is a conflict with our own write, whose reply was lost. Else raise it."""
        is_suspect = error.status == 409 and error.follows_fault
        live = self.get(kind, name_of(item), namespace_of(item)) if is_suspect else None
        if live is None or not is_done(live):
            raise error
        return live

    def _report_retry(self, state: tenacity.RetryCallState) -> None:
        if state.outcome and self._contact.has_answered and state.attempt_number % 5 == 0:
            self.run.progress(f"trying again: {state.outcome.exception()}")

    def _unless_missing(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        try:
            return self.request(method, path, body, **options)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def _request_once(
        self, method: str, path: str, body: Any, query: Object, content_type: str | None, form: str
    ) -> Any:
        if method != "GET":
            self.before_write()
        try:
            read_seconds = _READ_SECONDS if self._contact.has_answered else 2 * _CONNECT_SECONDS
            response = self._send(method, path, body, query, content_type, read_seconds, form)
            text = response.data.decode(errors="replace")
        except _Refused as error:
            self._contact.note_answer()
            raise self._refusal(method, path, error) from None
        except urllib3.exceptions.HTTPError as error:
            raise self._unreachable(str(error)) from None
        finally:
            if method != "GET" and path.startswith(NODE.path()):
                self.node_cache.forget()
        self._contact.note_answer()
        return json.loads(text) if "json" in response.headers.get("Content-Type", "") else text

    def _send(
        self,
        method: str,
        path: str,
        body: Any,
        query: Object,
        content_type: str | None,
        seconds: int,
        form: str = WHOLE,
    ) -> Any:
        """Return the server's response, with its body unread. Raise _Refused unless it is a success."""
        given = urlencode({key: value for key, value in query.items() if value}, safe="/", quote_via=quote)
        response = self._transport.request(
            method,
            self.configuration.host + path + (f"?{given}" if given else ""),
            headers={"Accept": form, "Content-Type": content_type or "application/json", "User-Agent": MANAGER},
            body=None if body is None else json.dumps(body).encode(),
            preload_content=False,
            timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=seconds),
        )
        if not 200 <= response.status < 300:
            raise _Refused(response)
        return response

    def _unreachable(self, reason: str) -> ApiError:
        untrusted = "CERTIFICATE_VERIFY_FAILED" in reason
        fix = "Check ca_cert and the host name." if untrusted else "Check the address, and that the cluster is up."
        cause = " ".join(reason.rpartition("): ")[2].split())
        return ApiError(
            f"cannot reach the cluster at {self.configuration.host}", cause, fix, 0, is_transient=not untrusted
        )

    def _refusal(self, method: str, path: str, error: _Refused) -> ApiError:
        try:
            status = json.loads(error.body)
            cause = "; ".join([status["message"], *_budget_causes(status)])
        except (ValueError, TypeError, KeyError):
            cause = str(error.reason)
        fix = {401: "Check the credentials.", 403: "Check this account's rights."}.get(error.status, "")
        context = f"{self.configuration.host} answered {method} {path} with {error.status}"
        is_early = error.status == 403 and (
            "not yet ready to handle request" in cause or (bool(_NO_RIGHT.search(cause)) and self.is_starting())
        )
        is_transient = is_transient_status(error.status) or is_early
        refusal = ApiError(context, cause.rstrip("."), fix, error.status, is_transient=is_transient)
        refusal.target = path
        retry_after = str(error.headers.get("Retry-After"))
        refusal.retry_after = int(retry_after) if retry_after.isdecimal() else 0
        return refusal


def _items_in(page: Object, kind: Kind) -> Iterator[Object]:
    items = page.get("items") or []
    if page.get("kind") == "Table":
        node = [column["name"] for column in page["columnDefinitions"]].index("Node")
        items = [{**row["object"], "spec": {"nodeName": row["cells"][node]}} for row in page.get("rows") or []]
    return ({**item, "apiVersion": kind.api_version, "kind": kind.name} for item in items)


def _until_whole(read: Callable[[], T]) -> T:
    """Start a list again if its later pages have expired, as they do when etcd is compacted."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, ApiError) and error.status == 410),
        stop=tenacity.stop_after_attempt(_LISTINGS),
        reraise=True,
    )
    return retrying(read)


def _budget_causes(status: Object) -> list[str]:
    causes = (status.get("details") or {}).get("causes") or []
    return [cause["message"] for cause in causes if cause.get("reason") == "DisruptionBudget"]
