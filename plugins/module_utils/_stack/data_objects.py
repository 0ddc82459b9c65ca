"""Internal: the objects whose deletion destroys data, and the names by which confirm_delete knows them."""

from __future__ import annotations

from collections.abc import Iterable

from .._core.data import Object, dig
from .._core.errors import Failure, suggestion
from .._core.run import Change, Subject
from .._kube.client import Kube
from .._kube.kinds import NAMESPACE, STATEFUL_SET, VOLUME, VOLUME_CLAIM, Kind
from .._kube.objects import is_terminating, namespace_of

DEFINITION = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", False)
KINDS = {kind.name: kind for kind in (NAMESPACE, VOLUME_CLAIM, VOLUME, DEFINITION, STATEFUL_SET)}


def check_reference(text: str) -> None:
    kind, *names = text.split("/")
    if kind not in KINDS or not all(names) or len(names) != 1 + KINDS[kind].namespaced:
        forms = "Namespace/NAME, PersistentVolumeClaim/NAMESPACE/NAME or CustomResourceDefinition/NAME"
        hint = "" if kind in KINDS else suggestion(kind, KINDS)
        raise Failure(f"confirm_delete has {text[:80]!r}", f"write it as in the result's kept: {forms}. {hint}")


def reference(kind: Kind, namespace: str, name: str) -> str:
    return "/".join([kind.name, namespace, name] if kind.namespaced else [kind.name, name])


def reference_of(manifest: Object, default_namespace: str) -> str | None:
    """Name an object as confirm_delete does, or return None if its kind holds no data."""
    kind, name = KINDS.get(manifest["kind"]), dig(manifest, "metadata.name")
    if not kind or not name or group_of(manifest["apiVersion"]) != group_of(kind.api_version):
        return None
    return reference(kind, namespace_of(manifest) or default_namespace, str(name))


def references_of(manifests: Iterable[Object], default_namespace: str) -> set[str]:
    return set(filter(None, (reference_of(each, default_namespace) for each in manifests)))


def holding_data(kube: Kube, references: Iterable[str]) -> dict[str, Object]:
    """Read these objects. Any that is gone or going is left out, as is a StatefulSet whose claims outlive it."""
    found = {}
    for each in sorted(references):
        kind, *namespace, name = each.split("/")
        live = kube.get(KINDS[kind], name, *namespace)
        takes_claims = dig(live, "spec.persistentVolumeClaimRetentionPolicy.whenDeleted") == "Delete"
        if live and not is_terminating(live) and (kind != STATEFUL_SET.name or takes_claims):
            found[each] = live
    return found


def deletion_of(name: str) -> Change:
    return Change(Subject(*name.split("/", 1)), {"name": name.rpartition("/")[2]}, None, destroys=True)


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]
