"""Internal: what a backup holds beside the snapshot, and which volume claims it leaves out."""

from __future__ import annotations

from collections.abc import Collection

from ..._core.data import Object, dig
from ..._core.names import OURS, STATE_NAMESPACE, SYNCED_LABEL
from ..._helm.release import Release
from ..._kube.client import Kube
from ..._kube.kinds import CONFIG_MAP, SECRET, SERVICE, VOLUME, VOLUME_CLAIM
from ..._kube.objects import full_name, labels_of, name_of, namespace_of, selector
from ..._state.claim import Claim
from ..._state.tenant_record import record_name
from ..._systems.runai.record import default_name
from ..._systems.vcluster.access import published_kubeconfig
from ..._systems.vcluster.eviction import name_inside
from ..._systems.vcluster.request import default_namespace
from ..._tenant.apps.runai import registry_secret
from ..._tenant.storage.dataset import DATASET_LABEL


def site_state(kube: Kube) -> Object:
    """Return all that is stored in our namespace, whatever wrote it, but for what a new host makes anew."""
    found = [each for kind in (CONFIG_MAP, SECRET) for each in kube.find(kind, STATE_NAMESPACE)]
    return {"objects": [_plain(each) for each in found if not _is_the_hosts_own(each)]}


def tenant_state(kube: Kube, release: Release, claim: Claim, certificates: Object) -> Object:
    """Return a tenant's keys, and what the host knows of it."""
    name, namespace = release.name, release.namespace
    stored = [record_name(name), *([default_name(name), registry_secret(name)] if claim.runai else [])]
    claims = kube.find(VOLUME_CLAIM, namespace, labels=f"{SYNCED_LABEL}={name}")
    volumes = (kube.get(VOLUME, volume) for each in claims if (volume := dig(each, "spec.volumeName")))
    published, service = published_kubeconfig(kube, name, namespace), kube.get(SERVICE, name, namespace)
    return {
        "claim": claim.to_stored(),
        "objects": [_plain(found) for each in stored if (found := kube.get(SECRET, each, STATE_NAMESPACE))],
        "certs": certificates["data"],
        "values": release.values,
        "endpoint": published and published["clusters"][0]["cluster"]["server"],
        "service": service and _plain(service),
        "secrets": list(map(_plain, kube.find(SECRET, namespace, labels=f"{selector(OURS)},!{SYNCED_LABEL}"))),
        "claims": list(map(_plain, claims)),
        "volumes": [_plain(each) for each in volumes if each],
    }


def uncovered_by_tenant(kube: Kube, tenants: Collection[str]) -> dict[str | None, list[str]]:
    """List the host's volume claims, each by the name that its owner knows. None stands for the site."""
    owners = {default_namespace(name): name for name in tenants}
    uncovered: dict[str | None, list[str]] = {}
    for claim in kube.find_metadata(VOLUME_CLAIM):
        owner, labels = owners.get(str(namespace_of(claim))), labels_of(claim)
        is_synced = owner and SYNCED_LABEL in labels
        is_datastore = owner and not is_synced and labels.get("release") == owner
        if not is_datastore and DATASET_LABEL not in labels:
            uncovered.setdefault(owner, []).append("/".join(name_inside(claim)) if is_synced else full_name(claim))
    return {owner: sorted(names) for owner, names in uncovered.items()}


def _is_the_hosts_own(item: Object) -> bool:
    is_authority = name_of(item) in ("kube-root-ca.crt", "openshift-service-ca.crt")
    return is_authority or "kubernetes.io/service-account.name" in dig(item, "metadata.annotations", {})


def _plain(item: Object) -> Object:
    return {**item, "metadata": {key: value for key, value in item["metadata"].items() if key != "managedFields"}}
