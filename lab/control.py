"""What every stand-in controller is made of: watched caches and a retrying work queue."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress

import aiohttp

from .kube import ApiError, Kube, Resource
from .objects import Json, Key, key_of

log = logging.getLogger(__name__)

PASSING = (ApiError, aiohttp.ClientError, TimeoutError)
EVERYTHING: Key = ("", "")
"""The key of a controller that looks at all its objects at once."""


class Cache:
    """The objects of one resource, kept current by a watch. Callers must not change them."""

    def __init__(self, kube: Kube, resource: Resource, namespace: str, selector: str) -> None:
        self._kube, self._path, self._selector = kube, resource.path(namespace), selector
        self._objects: dict[Key, Json] = {}
        self._listeners: list[Callable[[Json], object]] = []
        self._version = 0
        self._advanced = asyncio.Condition()

    def __iter__(self) -> Iterator[Json]:
        return iter(list(self._objects.values()))

    def get(self, key: Key) -> Json | None:
        return self._objects.get(key)

    def listen(self, listener: Callable[[Json], object]) -> None:
        """Call back for each object now, and whenever one appears, changes or goes."""
        self._listeners.append(listener)
        for obj in self:
            listener(obj)

    async def catch_up(self, written: Json) -> None:
        """Wait for a write to come back through the watch, so that the next decision does not repeat it."""
        async with asyncio.timeout(10):
            await self.reach(int(written["metadata"]["resourceVersion"]))

    async def reach(self, version: int) -> None:
        async with self._advanced:
            await self._advanced.wait_for(lambda: self._version >= version)

    async def follow(self) -> None:
        logged = ""
        while True:
            try:
                await self._list()
                await self._watch()
            except PASSING as error:
                # A kind whose CRD was deleted fails the same way until it is back.
                if logged != (logged := str(error)):
                    log.info("watch %s: %s", self._path, error)
                await asyncio.sleep(0.5)

    async def _list(self) -> None:
        listing = await self._kube.call("GET", self._path, labelSelector=self._selector)
        kind = {"apiVersion": listing["apiVersion"], "kind": listing["kind"].removesuffix("List")}
        old, self._objects = self._objects, {key_of(item): kind | item for item in listing["items"]}
        await self._announce(listing, *(old | self._objects).values())

    async def _watch(self) -> None:
        query = {"watch": "true", "labelSelector": self._selector, "resourceVersion": str(self._version)}
        async for event in self._kube.stream(self._path, **query):
            obj = event["object"]
            if event["type"] == "ERROR":
                raise ApiError(obj["code"], obj["message"])
            if event["type"] == "DELETED":
                self._objects.pop(key_of(obj), None)
            else:
                self._objects[key_of(obj)] = obj
            await self._announce(obj, obj)

    async def _announce(self, versioned: Json, *changed: Json) -> None:
        self._version = int(versioned["metadata"]["resourceVersion"])
        for obj in changed:
            for listener in self._listeners:
                listener(obj)
        async with self._advanced:
            self._advanced.notify_all()


class Controller:
    """Runs `reconcile` for each poked key: again after an error, or after the seconds that it returns."""

    def __init__(self, tasks: asyncio.TaskGroup, reconcile: Callable[[Key], Awaitable[float | None]]) -> None:
        self._tasks, self._reconcile = tasks, reconcile
        self._poked: dict[Key, asyncio.Event] = {}

    def follow(self, *caches: Cache, key: Callable[[Json], Key] = key_of) -> None:
        for cache in caches:
            cache.listen(lambda obj: self.poke(key(obj)))

    def poke(self, key: Key) -> None:
        if key not in self._poked:
            self._poked[key] = asyncio.Event()
            self._tasks.create_task(self._work(key, self._poked[key]))
        self._poked[key].set()

    async def _work(self, key: Key, poked: asyncio.Event) -> None:
        backoff = 0.05
        while True:
            poked.clear()
            try:
                delay = await self._reconcile(key)
            except Exception as error:  # One odd object must not take the lab down.
                log.warning("%s %s: %r", self._reconcile.__qualname__, key, error, exc_info=_is_bug(error))
                delay = backoff = min(backoff * 2, 5)
            if delay is None and not poked.is_set():
                del self._poked[key]
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(delay):
                    await poked.wait()


class Cluster:
    """One identity's view of one API server. Its caches and controllers end with the task group."""

    def __init__(self, kube: Kube, tasks: asyncio.TaskGroup) -> None:
        self.kube, self.tasks = kube, tasks
        self._caches: dict[tuple[Resource, str, str], Cache] = {}
        self._watches: list[asyncio.Task[None]] = []

    async def watch(self, resource: Resource, namespace: str = "", selector: str = "") -> Cache:
        """A shared cache, once it is filled."""
        query = (resource, namespace, selector)
        if query not in self._caches:
            self._caches[query] = Cache(self.kube, *query)
            self._watches.append(self.tasks.create_task(self._caches[query].follow()))
        await self._caches[query].reach(1)
        return self._caches[query]

    def stop_watching(self) -> None:
        """Leave every cache as it is now, so that no controller reacts again."""
        for watch in self._watches:
            watch.cancel()

    def controller(self, reconcile: Callable[[Key], Awaitable[float | None]]) -> Controller:
        return Controller(self.tasks, reconcile)


async def until(check: Callable[[], Awaitable[object]]) -> None:
    """Poll during a start-up, when there is nothing to watch yet."""
    while True:
        with suppress(*PASSING):
            if await check():
                return
        await asyncio.sleep(0.1)


def _is_bug(error: Exception) -> bool:
    return not isinstance(error, PASSING)
