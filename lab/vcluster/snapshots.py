"""vCluster's snapshot controller: a labelled ConfigMap asks, and the Secret of the same name says where to."""

import json

from .. import layout, pki
from ..kube import CONFIG_MAPS, NAMESPACES, SECRETS
from ..objects import Json, Key, dig, name_of
from .pair import Pair

REQUEST_LABEL = "vcluster.loft.sh/snapshot-request"


async def start(pair: Pair) -> None:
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
                error = await _save(pair, secret)
                status = {"phase": "Failed", "error": {"message": error}} if error else {"phase": "Completed"}
            case _:
                if secret:
                    await host.delete(SECRETS, secret)
                return
        await host.patch(
            CONFIG_MAPS, config_map, {"data": {"snapshotRequest": json.dumps(request | {"status": status})}}
        )

    pair.host.controller(reconcile).follow(requests)


async def _save(pair: Pair, secret: Json | None) -> str:
    """The error, if any. The file holds the release and the tenant's namespaces, in place of all its objects."""
    if not secret or REQUEST_LABEL not in dig(secret, "metadata.labels", {}):
        return "can't find snapshot request Secret"
    options = json.loads(pki.decode(secret["data"]["snapshotOptions"]))
    if options["type"] != "container":
        return f"failed to create store: the lab has no {options['type']} storage"
    namespaces = (await pair.tenant.kube.call("GET", NAMESPACES.path()))["items"]
    home = layout.tenant_dir(pair.release.namespace, pair.release.name)
    file = home / "snapshots" / options["container"]["path"].rpartition("/")[2]
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps({"release": options.get("release"), "namespaces": list(map(name_of, namespaces))}))
    return ""
