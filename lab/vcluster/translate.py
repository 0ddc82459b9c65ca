"""How a tenant's names, metadata and pods look on the host."""

import hashlib
import json
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

from ..objects import Json, Key, annotations, dig, key_of, labels, uid_of
from .release import Release

PREFIX = "vcluster.loft.sh/"
MANAGED_BY = f"{PREFIX}managed-by"
RENAMED_LABELS = ("release", MANAGED_BY, f"{PREFIX}namespace", f"{PREFIX}controlled-by")
# Where a pod spec names another object of its namespace: the field, and the key in it that holds the name.
REFERENCES = {
    "configMap": "name",
    "configMapKeyRef": "name",
    "configMapRef": "name",
    "persistentVolumeClaim": "claimName",
    "secret": "secretName",
    "secretKeyRef": "name",
    "secretRef": "name",
}


def host_key(release: Release, key: Key) -> Key:
    name = f"{key[1]}-x-{key[0]}-x-{release.name}"
    return release.namespace, _shorten(name)


def tenant_key(host_object: Json) -> Key:
    marks = annotations(host_object)
    return marks.get(f"{PREFIX}object-namespace", ""), marks.get(f"{PREFIX}object-name", "")


def is_copy_of(host_object: Json, original: Json) -> bool:
    return annotations(host_object).get(f"{PREFIX}object-uid") == uid_of(original)


def host_labels(release: Release, own: Mapping[str, Any]) -> Json:
    return {_hashed(release, "label", key) if key in RENAMED_LABELS else key: value for key, value in own.items()}


def namespace_labels(release: Release, own: Mapping[str, Any]) -> Json:
    """A namespace's labels, as the host's copies of its pods carry them."""
    return {_hashed(release, "ns-label", key): value for key, value in own.items()}


def host_selector(
    release: Release, selector: Json, renamed: Callable[[Release, Mapping[str, Any]], Json] = host_labels
) -> Json:
    translated = {
        "matchLabels": renamed(release, selector.get("matchLabels", {})),
        "matchExpressions": [
            term | {"key": key}
            for term in selector.get("matchExpressions", [])
            for key in renamed(release, {term["key"]: ""})
        ],
    }
    return {field: terms for field, terms in translated.items() if terms}


def tenant_labels(release: Release, host_object: Json) -> dict[str, str]:
    """The labels of a host object, under the tenant's names and without the syncer's own."""
    original = {_hashed(release, "label", key): key for key in RENAMED_LABELS}
    return {
        original.get(key, key): value
        for key, value in labels(host_object).items()
        if key not in RENAMED_LABELS and not key.startswith(f"{PREFIX}ns-label-")
    }


def plain_annotations(obj: Json) -> dict[str, str]:
    return {key: value for key, value in annotations(obj).items() if not key.startswith(PREFIX)}


def host_metadata(release: Release, obj: Json) -> Json:
    namespace, name = key_of(obj)
    host_namespace, host_name = host_key(release, (namespace, name))
    marks = {
        "object-name": name,
        "object-namespace": namespace,
        "object-uid": uid_of(obj),
        "object-kind": f"{'' if '/' in obj['apiVersion'] else '/'}{obj['apiVersion']}, Kind={obj['kind']}",
        "object-host-name": host_name,
        "object-host-namespace": host_namespace,
        "managed-annotations": "\n".join(sorted(annotations(obj))),
    }
    controlled = {"controller": True} if _controller(obj) else {}
    return {
        "namespace": host_namespace,
        "name": host_name,
        "labels": host_labels(release, labels(obj)) | {MANAGED_BY: release.name, f"{PREFIX}namespace": namespace},
        "annotations": annotations(obj) | _prefixed(marks),
        "ownerReferences": [owner | controlled for owner in release.owners],
    }


def host_pod(release: Release, pod: Json, namespace: Json) -> Json:
    metadata = host_metadata(release, pod)
    metadata["labels"] |= namespace_labels(release, labels(namespace))
    marks = {
        "name": key_of(pod)[1],
        "namespace": key_of(pod)[0],
        "uid": uid_of(pod),
        "service-account-name": pod["spec"]["serviceAccountName"],
        "labels": "\n".join(f"{key}={json.dumps(value)}" for key, value in sorted(labels(pod).items())),
    }
    if controller := _controller(pod):
        marks |= {
            "owner-references": json.dumps(pod["metadata"]["ownerReferences"]),
            "owner-set-kind": controller["kind"],
        }
    # The tenant's value wins, so these prove nothing about a pod.
    metadata["annotations"] = _prefixed(marks) | metadata["annotations"]

    spec = deepcopy(pod["spec"])
    for volume in spec.get("volumes", []):
        # The tenant's own controller makes the claim.
        if volume.pop("ephemeral", None):
            volume["persistentVolumeClaim"] = {"claimName": f"{key_of(pod)[1]}-{volume['name']}"}
    _rename_references(release, key_of(pod)[0], spec)
    for field in ("serviceAccount", "priority", "preemptionPolicy", "subdomain"):
        spec.pop(field, None)
    if not (release.enabled("sync.fromHost.priorityClasses") or release.enabled("sync.toHost.priorityClasses")):
        spec.pop("priorityClassName", None)
    if priority_class := release.get("sync.toHost.pods.priorityClassName"):
        spec.setdefault("priorityClassName", priority_class)
    if runtime_class := release.get("sync.toHost.pods.runtimeClassName"):
        spec["runtimeClassName"] = runtime_class
    if has_own_scheduler(release):
        for field in ("affinity", "nodeSelector", "topologySpreadConstraints"):
            spec.pop(field, None)
    if "nodeName" not in spec:
        spec["nodeSelector"] = spec.get("nodeSelector", {}) | node_selector(release)
    spec["tolerations"] = host_tolerations(release, pod)
    spec["serviceAccountName"] = f"vc-workload-{release.name}"
    spec["automountServiceAccountToken"] = spec["enableServiceLinks"] = False
    return {"metadata": metadata, "spec": spec}


def host_claim_spec(release: Release, claim: Json) -> Json:
    """Only the name of a claim to clone is translated. volumeName and selector reach the host as they are."""
    spec: Json = deepcopy(claim["spec"])
    if annotations(claim).get(f"{PREFIX}skip-translate") != "true":
        for source in filter(None, map(spec.get, ("dataSource", "dataSourceRef"))):
            if source["kind"] == "PersistentVolumeClaim":
                source["name"] = host_key(release, (source.get("namespace", key_of(claim)[0]), source["name"]))[1]
    return spec


def has_own_scheduler(release: Release) -> bool:
    return release.enabled("controlPlane.distro.k8s.scheduler")


def node_selector(release: Release) -> dict[str, str]:
    return dict(release.get("sync.fromHost.nodes.selector.labels", {}))


def enforced_tolerations(release: Release) -> list[Json]:
    """Parse each `key[=value]:Effect`."""
    tolerations = []
    for text in release.get("sync.toHost.pods.enforceTolerations", []):
        pair, _, effect = text.partition(":")
        key, _, value = pair.partition("=")
        fields = {"key": key.strip("*"), "operator": "Equal" if value else "Exists", "value": value, "effect": effect}
        tolerations.append({name: field for name, field in fields.items() if field})
    return tolerations


def host_tolerations(release: Release, pod: Json) -> list[Json]:
    own = pod["spec"].get("tolerations", [])
    return [*own, *(toleration for toleration in enforced_tolerations(release) if toleration not in own)]


def _rename_references(release: Release, namespace: str, node: object) -> None:
    if isinstance(node, list):
        for item in node:
            _rename_references(release, namespace, item)
    elif isinstance(node, dict):
        for field, value in node.items():
            if field in REFERENCES and isinstance(value, dict):
                # A projected volume's `secret` has a `name`, where a secret volume has a `secretName`.
                key = REFERENCES[field] if REFERENCES[field] in value else "name"
                value[key] = host_key(release, (namespace, value.get(key, "")))[1]
            else:
                _rename_references(release, namespace, value)


def _controller(obj: Json) -> Json | None:
    return next((owner for owner in dig(obj, "metadata.ownerReferences", []) if owner.get("controller")), None)


def _prefixed(marks: Mapping[str, str]) -> dict[str, str]:
    return {PREFIX + key: value for key, value in marks.items() if value}


def _hashed(release: Release, kind: str, key: str) -> str:
    return _shorten(f"{PREFIX}{kind}-{release.name}-x-{_digest(key)}")


def _shorten(name: str) -> str:
    return name if len(name) <= 63 else f"{name[:52]}-{_digest(name)}".replace(".-", "-")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]
