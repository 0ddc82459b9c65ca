"""Internal: remove what vCluster's syncer leaves behind when the host does not have a tenant's pod."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ..._core.data import Object, dig
from ..._core.errors import listed
from ..._core.names import SYNCED_LABEL
from ..._core.run import Run, Subject
from ..._kube.api_error import ApiError
from ..._kube.client import Kube
from ..._kube.kinds import POD, SECRET
from ..._kube.objects import annotations_of, full_name, labels_of, name_of, secret_texts, token_claims
from ..input.tenant import Tenant

KAI_NOTES = ("pod-group-name", "received-resource-type")
KAI_LABELS = ("runai-gpu-group", "kai.scheduler/subgroup-name")


def free_returning_pods(host: Kube, inside: Kube, run: Run, tenant: Tenant) -> None:
    """Take KAI's marks off pods that waited on the host before a pause, since their groups are gone.

    The syncer copied the marks into the tenant. The host refuses a new pod with them, and KAI would not group it.
    """
    pending = inside.find(POD, fields="status.phase=Pending")
    marked = [pod for pod in pending if any(_without_marks(pod).values())]
    copies = host.find(POD, tenant.namespace, labels=SYNCED_LABEL) if marked else []
    on_host = {annotations_of(copy).get("vcluster.loft.sh/object-uid") for copy in copies}
    stale = [pod for pod in marked if pod["metadata"]["uid"] not in on_host]
    if stale and run.change(
        Subject("pods", tenant.name, "KAI's marks on pods that wait"),
        {"pods": listed(list(map(full_name, stale)))},
        None,
    ):
        for pod in stale:
            with _unless_gone():
                path, patch = POD.path(pod["metadata"]["namespace"], name_of(pod)), {"metadata": _without_marks(pod)}
                inside.request("PATCH", path, patch, content_type="application/merge-patch+json")


def remove_unused_tokens(host: Kube, inside: Kube, run: Run, tenant: Tenant) -> None:
    """Delete the token Secrets of pods that the host refused, and that the tenant has deleted since.

    The syncer writes the Secret first, and makes the pod its owner only once the host has the pod.
    """
    # Each running pod has such a Secret too, and its token is not ours to read.
    found = filter(
        _is_token_without_pod, host.find_metadata(SECRET, tenant.namespace, labels=f"!{SYNCED_LABEL},!owner")
    )
    secrets = filter(None, (host.get(SECRET, name_of(each), tenant.namespace) for each in found))
    loose = [(secret, uid) for secret in secrets if _is_token_without_pod(secret) and (uid := _bound_pod(secret))]
    # List pods after the Secrets, so that a new pod is never mistaken for a deleted one.
    alive = {pod["metadata"]["uid"] for pod in inside.find(POD)} if loose else set()
    unused = [secret for secret, uid in loose if uid not in alive]
    if unused and run.change(
        Subject("Secret", tenant.namespace, "token Secrets of refused pods"), {"count": len(unused)}, None
    ):
        for secret in unused:
            with _unless_gone():
                host.delete(SECRET, secret, unchanged=True)


def _without_marks(pod: Object) -> Object:
    return {
        "annotations": {key: None for key in annotations_of(pod) if key in KAI_NOTES},
        "labels": {key: None for key in labels_of(pod) if key.startswith(KAI_LABELS)},
    }


def _is_token_without_pod(secret: Object) -> bool:
    owners = [owner["kind"] for owner in dig(secret, "metadata.ownerReferences", [])]
    return "vcluster.loft.sh/skip-backsync" in annotations_of(secret) and POD.name not in owners


def _bound_pod(secret: Object) -> str | None:
    """Return the UID of the tenant's pod that the Secret's token is bound to."""
    claims = token_claims(next(iter(secret_texts(secret).values()), ""))
    uid: str | None = dig(claims.get("kubernetes.io"), "pod.uid")
    return uid


@contextlib.contextmanager
def _unless_gone() -> Iterator[None]:
    """Skip an object that was deleted or replaced since it was read."""
    try:
        yield
    except ApiError as error:
        if error.status not in (404, 409):
            raise
