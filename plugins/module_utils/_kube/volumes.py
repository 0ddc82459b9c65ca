"""Internal: volumes that tie a pod to some nodes, as a local disk does."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import cache

from .._core.data import Object, dig
from .client import Kube
from .kinds import NODE, VOLUME, VOLUME_CLAIM
from .objects import full_name, name_of, namespace_of
from .placement import admits, fulfils


def stranded(kube: Kube, pods: Iterable[Object], closing: Collection[str]) -> list[str]:
    """List each pod, with its claim, whose volume no node that admits the pod could mount once these nodes close."""

    @cache
    def open_nodes() -> list[Object]:
        return [node for node in kube.find(NODE) if name_of(node) not in closing]

    return [
        f"{full_name(pod)} (claim {claim})"
        for pod in pods
        for claim in claims_of(pod)
        if (terms := node_terms(_volume_of(kube, claim, namespace_of(pod))))
        and not any(fulfils(node, terms) and admits(node, pod) for node in open_nodes())
    ]


def node_terms(volume: Object | None) -> list[Object]:
    """Return a volume's node selector terms. A node that matches one can mount it; without terms, all can."""
    return list(dig(volume, "spec.nodeAffinity.required.nodeSelectorTerms", []))


def claims_of(pod: Object) -> list[str]:
    names = (dig(volume, "persistentVolumeClaim.claimName") for volume in dig(pod, "spec.volumes", []))
    return list(filter(None, names))


def _volume_of(kube: Kube, claim: str, namespace: str | None) -> Object | None:
    volume = dig(kube.get(VOLUME_CLAIM, claim, namespace), "spec.volumeName")
    return kube.get(VOLUME, volume) if volume else None
