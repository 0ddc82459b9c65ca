"""vCluster's snapshot controller: a labelled ConfigMap asks, and the Secret of the same name says where to."""

import io
import json
import tarfile
from pathlib import Path

from .. import layout, pki
from ..kube import CLAIMS, CONFIG_MAPS, SECRETS
from ..objects import Json, Key, dig, name_of, uid_of
from ..upstream.inputs import VOLUMES
from .pair import Pair

REQUEST_LABEL = "vcluster.loft.sh/snapshot-request"
RELEASE_ENTRY = "/vcluster/snapshot/release"


async def start(pair: Pair, pod: Json) -> None:
    host = pair.host.kube
    requests = await pair.host.watch(CONFIG_MAPS, pair.release.namespace, REQUEST_LABEL)

    async def reconcile(key: Key) -> None:
        config_map = requests.get(key)
        if not config_map:
            return
        request, secret = json.loads(config_map["data"]["snapshotRequest"]), await host.get(SECRETS, key)
        match dig(request, "status.phase", ""):
            case "":
                status: Json = {"phase": "CreatingEtcdBackup"}
            case "CreatingEtcdBackup":
                status = await _carry_out(pair, pod, secret, is_deletion=False)
            case "Deleting":
                status = {"phase": "DeletingEtcdBackup"}
            case "DeletingEtcdBackup":
                status = await _carry_out(pair, pod, secret, is_deletion=True)
            case _:
                if secret:
                    await host.delete(SECRETS, secret)
                return
        await host.patch(
            CONFIG_MAPS, config_map, {"data": {"snapshotRequest": json.dumps(request | {"status": status})}}
        )

    pair.host.controller(reconcile).follow(requests)


async def _carry_out(pair: Pair, pod: Json, secret: Json | None, *, is_deletion: bool) -> Json:
    """Return the last status. A snapshot holds the release, and none of the tenant's objects."""
    if not secret or REQUEST_LABEL not in dig(secret, "metadata.labels", {}):
        return _failed("can't find snapshot request Secret")
    options = json.loads(pki.decode(secret["data"]["snapshotOptions"]))
    if dig(options, "s3.url") and not dig(options, "s3.region"):
        return _failed("Invalid region")
    if options["type"] != "container":
        return _failed(f"failed to create store: the lab has no {options['type']} storage")
    path = Path(options["container"]["path"])
    file = await _file(pair, pod, path)
    try:
        if is_deletion:
            file.unlink()
            return {"phase": "Deleted"}
        release, entry = json.dumps(options.get("release")).encode(), tarfile.TarInfo(RELEASE_ENTRY)
        entry.size = len(release)
        file.parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(file, "w:gz") as archive:
            archive.addfile(entry, io.BytesIO(release))
    except OSError as error:
        return _failed(f"{path}: {str(error.strerror).lower()}")
    return {"phase": "Completed"}


async def _file(pair: Pair, pod: Json, path: Path) -> Path:
    """Return the lab's file for a path in the container. Unless that is on a claim, it goes with the pod."""
    claims = {volume["name"]: dig(volume, "persistentVolumeClaim.claimName") for volume in pod["spec"]["volumes"]}
    for mount in pod["spec"]["containers"][0]["volumeMounts"]:
        if claims[mount["name"]] and path.is_relative_to(mount["mountPath"]):
            claim = await pair.host.kube.call("GET", CLAIMS.path(pair.release.namespace, claims[mount["name"]]))
            return VOLUMES / uid_of(claim) / path.relative_to(mount["mountPath"])
    return layout.tenant_dir(pair.release.namespace, pair.release.name) / name_of(pod) / "snapshots" / path.name


def _failed(message: str) -> Json:
    return {"phase": "Failed", "error": {"message": message}}
