"""The two clusters between which a syncer works."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from ..control import Cache, Cluster, Controller
from ..kube import ApiError, Resource
from ..objects import Json, Key
from .release import Release
from .translate import MANAGED_BY, tenant_key


@dataclass(frozen=True)
class Pair:
    release: Release
    host: Cluster
    """As the release's service account, so the host's RBAC, quota and admission apply."""
    tenant: Cluster

    async def watch(self, resource: Resource) -> tuple[Cache, Cache]:
        """The tenant's objects, and their copies on the host."""
        copies = await self.host.watch(resource, self.release.namespace, f"{MANAGED_BY}={self.release.name}")
        return await self.tenant.watch(resource), copies

    def control(self, reconcile: Callable[[Key], Awaitable[None]], originals: Cache, copies: Cache) -> Controller:
        """Reconcile an object, under the tenant's name for it, when either side changes."""
        controller = self.tenant.controller(reconcile)
        controller.follow(originals)
        controller.follow(copies, key=tenant_key)
        return controller

    @asynccontextmanager
    async def reporting(self, original: Json, action: str) -> AsyncIterator[None]:
        """All that a tenant learns of a refusal by the host is an event. A mere write conflict raises one too."""
        try:
            yield
        except ApiError as error:
            stage = " to host cluster" if action == "create object" else ": patch host object"
            await self.warn(original, "SyncError", f"Error syncing{stage}: {action}: {error}")
            raise

    async def warn(self, original: Json, reason: str, message: str) -> None:
        await self.tenant.kube.warn(original, f"{original['kind'].lower()}-syncer", reason, message)
