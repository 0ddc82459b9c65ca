"""vCluster's snapshot controller: a labelled ConfigMap asks, and the Secret of the same name says where to."""

import json
from pathlib import Path

from .. import layout, pki
from ..kube import CONFIG_MAPS, NAMESPACES, SECRETS
from ..objects import Json, Key, dig, name_of
from .pair import Pair

REQUEST_LABEL = "vcluster.loft.sh/snapshot-request"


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
    """Return the last status. A snapshot holds the release and the tenant's namespaces, in place of all its objects."""
    if not secret or REQUEST_LABEL not in dig(secret, "metadata.labels", {}):
        return _failed("can't find snapshot request Secret")
    options = json.loads(pki.decode(secret["data"]["snapshotOptions"]))
    if options["type"] != "container":
        return _failed(f"failed to create store: the lab has no {options['type']} storage")
    path = Path(options["container"]["path"])
    file = _folder(pair, pod, path) / path.name
    try:
        if is_deletion:
            file.unlink()
            return {"phase": "Deleted"}
        namespaces = (await pair.tenant.kube.call("GET", NAMESPACES.path()))["items"]
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps({"release": options.get("release"), "namespaces": list(map(name_of, namespaces))}))
    except OSError as error:
        return _failed(f"{path}: {str(error.strerror).lower()}")
    return {"phase": "Completed"}


def _folder(pair: Pair, pod: Json, path: Path) -> Path:
    """Return the folder that stands for the path's volume. Unless that is a claim, it goes with the pod."""
    claims = [volume["name"] for volume in pod["spec"]["volumes"] if "persistentVolumeClaim" in volume]
    mounts = pod["spec"]["containers"][0]["volumeMounts"]
    lasts = any(mount["name"] in claims and path.is_relative_to(mount["mountPath"]) for mount in mounts)
    home = layout.tenant_dir(pair.release.namespace, pair.release.name)
    return (home if lasts else home / name_of(pod)) / "snapshots"


def _failed(message: str) -> Json:
    return {"phase": "Failed", "error": {"message": message}}
