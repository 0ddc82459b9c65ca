"""Keeps a host copy of each of a tenant's volume claims. Unlike other kinds, the two are matched by name alone."""

from ..kube import CLAIMS, Resource
from ..objects import Json, Key, changes, deleting, dig, labels, selects, uid_of
from . import translate
from .pair import Pair

STORAGE_CLASSES = Resource("storage.k8s.io/v1", "storageclasses")
# Whoever binds or provisions a claim sets these, on either side.
UNSYNCED = ("pv.kubernetes.io/", "volume.beta.kubernetes.io/storage-provisioner")


async def start(pair: Pair) -> None:
    release, host, tenant = pair.release, pair.host.kube, pair.tenant.kube
    originals, copies = await pair.watch(CLAIMS)
    imported = "sync.fromHost.storageClasses"
    selector = release.get(f"{imported}.selector", {}) if release.enabled(imported) else {}
    classes = await pair.host.watch(STORAGE_CLASSES) if selector else None
    copied: dict[Key, str] = {}  # The UID of each claim that has had a copy.

    def is_of_a_hidden_class(claim: Json) -> bool:
        """Only the field counts: a claim without one, or with only the beta annotation, is synced."""
        name = dig(claim, "spec.storageClassName")
        if classes is None or not name:
            return False
        found = classes.get(("", name))
        return not found or not selects(selector, labels(found))

    async def update(original: Json, copy: Json) -> None:
        if (volume := dig(copy, "spec.volumeName")) and not dig(original, "spec.volumeName"):
            await tenant.patch(CLAIMS, original, {"spec": {"volumeName": volume}})
        elif patch := changes(original["status"], copy["status"]):
            await tenant.patch(CLAIMS, original, {"status": patch}, "status")
        elif original["spec"]["resources"] != copy["spec"]["resources"]:
            async with pair.reporting(original, "update object"):
                await host.patch(CLAIMS, copy, {"spec": {"resources": original["spec"]["resources"]}})

    async def reconcile(key: Key) -> None:
        original, copy = originals.get(key), copies.get(translate.host_key(release, key))
        if original and copy:
            copied[key] = uid_of(original)
        if original and is_of_a_hidden_class(original):
            await pair.warn(original, "SyncWarning", "not synced: the selector does not match its storage class")
        elif copy and not deleting(copy) and (not original or deleting(original)):
            await host.delete(CLAIMS, copy)
        elif not original or deleting(original):
            return
        elif not copy and copied.get(key) != uid_of(original):
            body = {
                "metadata": translate.host_metadata(release, original),
                "spec": translate.host_claim_spec(release, original),
            }
            notes = body["metadata"]["annotations"]
            body["metadata"]["annotations"] = {name: notes[name] for name in notes if not name.startswith(UNSYNCED)}
            async with pair.reporting(original, "create object"):
                await copies.catch_up(await host.create(CLAIMS, body))
        elif not copy or deleting(copy):
            await tenant.delete(CLAIMS, original)
        else:
            await update(original, copy)

    pair.control(reconcile, originals, copies)
