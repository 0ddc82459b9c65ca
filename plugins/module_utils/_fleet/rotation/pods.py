"""Internal: the pods whose tokens a rotation ends. vCluster gives a pod its token once, when it creates it."""

from __future__ import annotations

import json
from collections.abc import Iterable

from ..._core.data import Object, dig
from ..._core.effects import RESTARTS, Effect
from ..._core.names import SYNCED_LABEL
from ..._core.run import Deadline, Run, Subject
from ..._kube.client import Kube
from ..._kube.kinds import CONFIG_MAP, POD
from ..._kube.objects import annotations_of, full_name, is_terminating
from ..._kube.wait import Timeout, Wait
from ..._systems.vcluster.eviction import name_inside

_OWNERS, _TOKEN = "vcluster.loft.sh/owner-references", "vcluster.loft.sh/token-"
# These replace a pod and count no failure. A Job, a training job or a bare pod would lose its work.
_REPLACING = ("ReplicaSet", "StatefulSet", "DaemonSet")
_AUTHORITY_SECONDS = 60


def restart_pods(kube: Kube, run: Run, name: str, namespace: str, authority: str) -> Object:
    """Delete the pods with a token that a controller replaces. Return their names, and those of the other such pods."""
    synced = f"{SYNCED_LABEL}={name}"
    pods = [pod for pod in kube.find(POD, namespace, labels=synced) if _is_live(pod) and _has_token(pod)]
    replaced = list(filter(_is_replaced, pods))
    subject = Subject("pods", namespace, f"the tenant's pods in {namespace} that need a new token")
    effects = [Effect(RESTARTS, "", pods=tuple(map(full_name, replaced)))]
    if replaced and run.change(subject, _names(replaced), None, effects=effects):
        _wait_for_authority(kube, run, namespace, synced, authority)
        for pod in replaced:
            kube.delete(POD, pod)
    return {"restarted_pods": _names(replaced), "kept_pods": _names(pod for pod in pods if not _is_replaced(pod))}


def _wait_for_authority(kube: Kube, run: Run, namespace: str, synced: str, authority: str) -> None:
    """Wait until the ConfigMaps that pods mount have the new authority, since most programs read it only once."""

    def pending(found: list[Object]) -> str | None:
        copies = [each for each in found if name_inside(each)[1] == "kube-root-ca.crt"]
        stale = [each for each in copies if authority.strip() not in dig(each, "data", {}).get("ca.crt", "")]
        return f"{_names(stale)[0]} has the old one" if stale else None

    try:
        waiting = Wait(run, "the new authority to reach its pods", Deadline(_AUTHORITY_SECONDS))
        waiting.watch(kube, CONFIG_MAP, namespace, pending, labels=synced)
    # The tenant can keep such a ConfigMap from changing, which must not hold up the rest.
    except Timeout as timeout:
        run.warn(f"Some pods may need one more restart: {timeout}")


def _is_live(pod: Object) -> bool:
    return dig(pod, "status.phase") not in ("Succeeded", "Failed") and not is_terminating(pod)


def _has_token(pod: Object) -> bool:
    """Say whether a pod has a token, in an annotation or, with useSecretsForSATokens, in a Secret of its own."""
    sources = (each for volume in dig(pod, "spec.volumes", []) for each in dig(volume, "projected.sources", []))
    items = (item for source in sources for item in dig(source, "secret.items", []))
    return any(key.startswith(_TOKEN) for key in annotations_of(pod)) or any(item["path"] == "token" for item in items)


def _is_replaced(pod: Object) -> bool:
    try:
        owners = json.loads(annotations_of(pod).get(_OWNERS, "[]"))
        return any(each["kind"] in _REPLACING and each.get("controller") for each in owners)
    # The tenant can write this annotation itself.
    except (ValueError, LookupError, TypeError, RecursionError):
        return False


def _names(copies: Iterable[Object]) -> list[str]:
    return sorted("/".join(name_inside(each)) for each in copies)
