"""Stands in for a local-disk provisioner: each volume is pinned to the node of its first pod."""

from .control import Cluster
from .kube import CLAIMS, VOLUMES
from .objects import Key, annotations, deleting, dig, reference, uid_of

PROVISIONER = "lab.gpufleet.io/local"


async def start(host: Cluster) -> None:
    claims, volumes = await host.watch(CLAIMS), await host.watch(VOLUMES)

    async def provision(key: Key) -> None:
        claim = claims.get(key)
        if (
            not claim
            or deleting(claim)
            or annotations(claim).get("volume.kubernetes.io/storage-provisioner") != PROVISIONER
        ):
            return
        name, node = f"pvc-{uid_of(claim)}", annotations(claim).get("volume.kubernetes.io/selected-node")
        if not node or dig(claim, "spec.volumeName") or volumes.get(("", name)):
            return
        on_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}
        volume = {
            "metadata": {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": PROVISIONER}},
            "spec": {
                **{field: claim["spec"][field] for field in ("accessModes", "storageClassName", "volumeMode")},
                "capacity": {"storage": claim["spec"]["resources"]["requests"]["storage"]},
                "claimRef": {**reference(claim), "namespace": key[0]},
                "persistentVolumeReclaimPolicy": "Delete",
                "local": {"path": f"/var/lib/volumes/{name}"},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
            },
        }
        await volumes.catch_up(await host.kube.create(VOLUMES, volume))

    async def reclaim(key: Key) -> None:
        volume = volumes.get(key)
        if (
            volume
            and annotations(volume).get("pv.kubernetes.io/provisioned-by") == PROVISIONER
            and dig(volume, "status.phase") == "Released"
            and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
        ):
            await host.kube.delete(VOLUMES, volume)

    host.controller(provision).follow(claims)
    host.controller(reclaim).follow(volumes)
