"""vCluster's snapshot controller: a labelled ConfigMap asks, and the Secret of the same name says where to."""

import json

from .. import pki
from ..kube import CONFIG_MAPS, SECRETS
from ..objects import Json, Key, dig
from .data import Data
from .pair import Pair

REQUEST_LABEL = "vcluster.loft.sh/snapshot-request"


async def start(pair: Pair, data: Data) -> None:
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
                status = await _carry_out(data, secret, is_deletion=False)
            case "Deleting":
                status = {"phase": "DeletingEtcdBackup"}
            case "DeletingEtcdBackup":
                status = await _carry_out(data, secret, is_deletion=True)
            case _:
                if secret:
                    await host.delete(SECRETS, secret)
                return
        await host.patch(
            CONFIG_MAPS, config_map, {"data": {"snapshotRequest": json.dumps(request | {"status": status})}}
        )

    pair.host.controller(reconcile).follow(requests)


async def _carry_out(data: Data, secret: Json | None, *, is_deletion: bool) -> Json:
    """Return the last status."""
    if not secret or REQUEST_LABEL not in dig(secret, "metadata.labels", {}):
        return _failed("can't find snapshot request Secret")
    options = json.loads(pki.decode(secret["data"]["snapshotOptions"]))
    if dig(options, "s3.url") and not dig(options, "s3.region"):
        return _failed("Invalid region")
    if options["type"] != "container":
        return _failed(f"failed to create store: the lab has no {options['type']} storage")
    path = options["container"]["path"]
    try:
        if is_deletion:
            data.file(path).unlink()
            return {"phase": "Deleted"}
        await data.save(options)
    except OSError as error:
        return _failed(f"{path}: {str(error.strerror).lower()}")
    return {"phase": "Completed"}


def _failed(message: str) -> Json:
    return {"phase": "Failed", "error": {"message": message}}
