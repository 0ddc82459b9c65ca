"""Internal: clients that cannot write and read nothing twice, for work that neither writes nor waits.

A `View` asks the server each question once. A `WideView` answers from one list of each kind instead, so its requests do
not grow with the number of tenants. Both give the answers that the server would have given.
"""

from __future__ import annotations

import heapq
import threading
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Callable, TypeVar

from .._core.data import Object
from .._core.errors import Failure
from .._core.names import STATE_NAMESPACE, SYNCED_LABEL
from .._core.run import Run
from .api_error import ApiError
from .client import METADATA, NODES_OF_PODS, WHOLE, Kube
from .kinds import CONFIG_MAP, EVENT, LEASE, NODE, POD, SECRET, Kind
from .listing import NODE_FIELD, Entry, Listing, has_fields
from .selectors import Term, parse_selector, selects

T = TypeVar("T")

_SYNCED, _NOT_SYNCED = SYNCED_LABEL, f"!{SYNCED_LABEL}"
# The syncer puts both labels on a tenant's objects, so one with only the first was labelled by somebody else.
_MISLABELLED = f"{SYNCED_LABEL},!vcluster.loft.sh/namespace"
_LONGEST_NAME = 63
# A list of these would be large, and only a few are ever asked for.
_NEVER_LISTED = ("admissionregistration.k8s.io/", "apiextensions.k8s.io/")


class View(Kube):
    """A read-only client that remembers. Threads may share one. Callers must not edit the objects that it returns."""

    def __init__(self, kube: Kube, run: Run | None = None) -> None:
        # It shares the client's connections, so there is nothing to close.
        vars(self).update(vars(kube))
        self._live = kube.live
        self.run = run or kube.run
        self.before_write = lambda: None
        self._known: dict[Hashable, Any] = {}
        self._outages: dict[Hashable, ApiError] = {}
        self._reading: dict[Hashable, threading.Lock] = {}

    @property
    def live(self) -> Kube:
        return self._live

    def request(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        """Send a read or a dry run to the server. Its reply is not remembered."""
        if method != "GET" and not (options.get("query") or {}).get("dryRun"):
            raise Failure("a run that only reads was about to write, and did not", "report this as a bug.")
        return super().request(method, path, body, **options)

    def once(self, derive: Callable[..., T], *arguments: Hashable) -> T:
        return self._once((derive, arguments), lambda: derive(self, *arguments))

    def kind(self, api_version: str, name: str) -> Kind | None:
        return self._once((api_version, name), partial(super().kind, api_version, name))

    def get(self, kind: Kind, name: str, namespace: str | None = None) -> Object | None:
        namespace = namespace if kind.namespaced else None
        return self._once(("get", kind, name, namespace), partial(super().get, kind, name, namespace))

    def find(self, kind: Kind, namespace: str | None = None, *, labels: str = "", fields: str = "") -> list[Object]:
        def read() -> list[Object]:
            return list(self.each(kind, namespace if kind.namespaced else None, labels=labels, fields=fields))

        # Many tenants ask for the same cluster-wide objects. Their own stay packed.
        return read() if kind.namespaced else list(self._once(("find", kind, labels, fields), read))

    def find_metadata(self, kind: Kind, namespace: str | None = None, *, labels: str = "") -> list[Object]:
        return [entry.read() for entry in self._list(kind, namespace, labels, form=METADATA).select(None, (), ())]

    def each(self, kind: Kind, namespace: str | None = None, *, labels: str = "", fields: str = "") -> Iterator[Object]:
        """Yield what `find` would return, without unpacking it all at once."""
        # Whoever asks for some nodes goes on to ask for all.
        if not fields and (kind == NODE or ("list", kind, None, "", "", WHOLE) in self._known):
            return map(Entry.read, self._list(kind).select(namespace, parse_selector(labels), ()))
        return map(Entry.read, self._list(kind, namespace, labels, fields).select(None, (), ()))

    def _list(
        self, kind: Kind, namespace: str | None = None, labels: str = "", fields: str = "", form: str = WHOLE
    ) -> Listing:
        gather = partial(Listing, packs=kind != NODE)
        read = partial(self.collect, gather, kind, namespace, labels=labels, fields=fields, form=form)
        return self._once(("list", kind, namespace, labels, fields, form), read)

    def _once(self, key: Hashable, read: Callable[[], T]) -> T:
        if key not in self._known:
            with self._reading.setdefault(key, threading.Lock()):
                if key in self._outages:
                    raise self._outages[key].with_traceback(None)
                if key not in self._known:
                    try:
                        self._known[key] = read()
                    except ApiError as error:
                        # Its retries are spent. Each further tenant would wait as long again, one after the other.
                        if error.is_transient:
                            self._outages[key] = error
                        raise
        known: T = self._known[key]
        return known


class _NotListed(Exception):
    """No list can answer the question, so it goes to the server."""


class WideView(View):
    """A view that lists each kind once, when it is first asked for it.

    Every list but a group's has either all that tenants synced or all the rest. So a label that is lost or forged hides
    nothing. Of Secrets and ConfigMaps, it lists only the metadata of those that are not tenants'. Their content comes
    with the first of the `groups` (label selectors) that they are in, or else one by one.
    """

    def __init__(
        self, kube: Kube, run: Run, namespaces: Collection[str], groups: Sequence[str], *, reads_pods: bool = False
    ) -> None:
        """List cluster-wide objects, and those in these namespaces. Tenants' pods only with `reads_pods`."""
        super().__init__(kube, run)
        self._namespaces = {None, STATE_NAMESPACE, *namespaces}
        self._groups, self._reads_pods = groups, reads_pods

    def get(self, kind: Kind, name: str, namespace: str | None = None) -> Object | None:
        namespace = namespace if kind.namespaced else None
        try:
            for labels in self._parts_with(kind, name):
                if entry := self._part(kind, namespace, labels).get(name, namespace):
                    return self._content(kind, entry)
        except _NotListed:
            return super().get(kind, name, namespace)
        return None

    def find_metadata(self, kind: Kind, namespace: str | None = None, *, labels: str = "") -> list[Object]:
        try:
            entries = self._select(kind, namespace, parse_selector(labels), ())
        except _NotListed:
            return super().find_metadata(kind, namespace, labels=labels)
        return list(map(Entry.read, entries))

    def each(self, kind: Kind, namespace: str | None = None, *, labels: str = "", fields: str = "") -> Iterator[Object]:
        wanted = parse_selector(fields)
        try:
            entries = self._select(kind, namespace, parse_selector(labels), wanted)
        except _NotListed:
            return super().each(kind, namespace, labels=labels, fields=fields)
        items = (self._content(kind, entry) for entry in entries)
        return (item for item in items if item and has_fields(item, wanted))

    def _parts_with(self, kind: Kind, name: str) -> Iterator[str]:
        """Yield the selectors of the lists that could have an object, the likeliest first."""
        if not kind.namespaced:
            yield ""
            return
        yield _NOT_SYNCED
        if not self._is_private(kind):
            yield _SYNCED
        elif kind != POD and "-x-" not in name and len(name) < _LONGEST_NAME:
            # The name is not one that the syncer gives.
            yield _MISLABELLED
        else:
            raise _NotListed

    def _select(
        self, kind: Kind, namespace: str | None, labels: tuple[Term, ...], fields: tuple[Term, ...]
    ) -> Iterator[Entry]:
        about_syncing = [term for term in labels if term.key == SYNCED_LABEL]
        parts = [_NOT_SYNCED] if all(term.is_negated for term in about_syncing) else []
        if Term(SYNCED_LABEL, None, True) not in about_syncing:
            if not self._is_private(kind):
                parts.append(_SYNCED)
            elif kind != POD or not (parts or namespace) or self._may_have_synced_pods(namespace, labels, fields):
                raise _NotListed
        lists = [self._part(kind, namespace, part) for part in (parts if kind.namespaced else [""])]
        found = [each.select(namespace, labels, fields) for each in lists]
        return heapq.merge(*found, key=lambda entry: f"{entry.namespace}/{entry.name}") if len(found) != 1 else found[0]

    def _is_private(self, kind: Kind) -> bool:
        """Say whether tenants' own objects of this kind must stay out of every list."""
        return kind in (SECRET, CONFIG_MAP) or (kind == POD and not self._reads_pods)

    def _may_have_synced_pods(self, namespace: str | None, labels: tuple[Term, ...], fields: tuple[Term, ...]) -> bool:
        """Say whether a tenant's pod could match. For a node or a namespace, only the pods' places are read."""
        if not namespace and not any(term.key == NODE_FIELD and not term.is_negated for term in fields):
            return True
        return any(self._allowed(POD, None, _SYNCED, NODES_OF_PODS).select(namespace, labels, fields))

    def _part(self, kind: Kind, namespace: str | None, labels: str) -> Listing:
        if namespace not in self._namespaces or kind == EVENT or kind.api_version.startswith(_NEVER_LISTED):
            raise _NotListed
        # Every node has a Lease too.
        scope = namespace if kind == LEASE and namespace == STATE_NAMESPACE else None
        return self._allowed(kind, scope, labels, METADATA if kind in (SECRET, CONFIG_MAP) else WHOLE)

    def _allowed(self, kind: Kind, namespace: str | None, labels: str, form: str) -> Listing:
        """Return a list, unless the account has its rights only in some namespaces, or only for some names."""

        def read() -> Listing | None:
            try:
                return self._list(kind, namespace, labels, form=form)
            except ApiError as error:
                if error.status not in (403, 405):
                    raise
                return None

        if (listing := self._once(("allowed", kind, namespace, labels, form), read)) is None:
            raise _NotListed
        return listing

    def _content(self, kind: Kind, entry: Entry) -> Object | None:
        if kind not in (SECRET, CONFIG_MAP):
            return entry.read()
        group = _group_of(self._groups, entry.labels)
        whole = group and self._list(kind, None, f"{group},{_NOT_SYNCED}").get(entry.name, entry.namespace)
        return whole.read() if whole else super().get(kind, entry.name, entry.namespace)


def _group_of(groups: Sequence[str], labels: Mapping[str, str]) -> str | None:
    return next((group for group in groups if selects(parse_selector(group), labels)), None)
