"""Internal: have a control plane save its data, with the Secret and ConfigMap that `vcluster snapshot create` makes."""

from __future__ import annotations

import base64
import contextlib
import json
import re
import uuid
from dataclasses import dataclass, field
from datetime import datetime, timezone

from ..._core.data import Object, dig, to_quoted_yaml
from ..._core.errors import Failure
from ..._core.input import options
from ..._core.run import Deadline, Run, Subject
from ..._helm.release import Release
from ..._kube.client import Kube
from ..._kube.kinds import CONFIG_MAP, SECRET
from ..._kube.objects import encoded
from ..._kube.wait import Wait
from .addresses import Server
from .headroom import room_for_our_writes
from .network import way_to
from .request import minor_version

_OLDEST = (0, 29)
_ENDED = ("Completed", "PartiallyFailed", "Failed", "Canceled", "Deleted")
_DEFAULT_REGION = "us-east-1"
_SECRET = {"type": "str", "no_log": True}
_TEXT = {"type": "str"}
# vCluster's own names, with underscores for its hyphens.
_STORE_OPTIONS: dict[str, Object] = {
    "s3": {
        **dict.fromkeys(("access_key_id", "secret_access_key", "session_token"), _SECRET),
        **dict.fromkeys(("region", "url", "kms_key_id", "server_side_encryption", "ca_cert"), _TEXT),
        "force_path_style": {"type": "bool"},
    },
    "oci": {"username": _TEXT, "password": _SECRET},
    "container": {},
}
_URL = re.compile(r"(s3://|oci://|container:///)(\w[-\w.:]*(?:/\w[-\w.]*)*)/?", re.ASCII)


class SnapshotError(Failure):
    """The control plane has reported that a request failed."""


@dataclass(frozen=True)
class Store:
    type: str
    folder: str
    options: Object = field(repr=False)

    @property
    def server(self) -> Server | None:
        """The server that the control plane uploads to, if the store is on one."""
        if self.type == "s3":
            region = self.options.get("region", _DEFAULT_REGION)
            return Server.at(self.options.get("url") or f"s3.{region}.amazonaws.com")
        return Server.at(self.folder) if self.type == "oci" else None

    def locate(self, tenant: str, stamp: str) -> tuple[str, Object]:
        """Return the URL of one snapshot, and the same location in the form of vCluster's options."""
        path = f"{self.folder}/{tenant}:{stamp}" if self.type == "oci" else f"{self.folder}/{tenant}-{stamp}.tar.gz"
        path = f"/{path}" if self.type == "container" else path
        bucket, __, key = path.partition("/")
        place = {"s3": {"bucket": bucket, "key": key}, "oci": {"repository": path}, "container": {"path": path}}
        return f"{self.type}://{path}", {"type": self.type, self.type: {**self.options, **place[self.type]}}


def read_store(run: Run, what: str, url: str, given: Object) -> Store:
    """Build a Store from its URL and options. Messages call those variables `{what}_url` and `{what}_options`."""
    found = _URL.fullmatch(url)
    if not found:
        raise Failure(
            f"{what}_url must be s3://BUCKET/FOLDER, oci://REGISTRY/FOLDER or container:///FOLDER",
            f"credentials and other settings go in {what}_options.",
        )
    store = found[1].partition(":")[0]
    known = _STORE_OPTIONS[store]
    run.conceal(*(str(value) for key, value in given.items() if value and known.get(key) is _SECRET))
    checked = options(known)(f"{what}_options", given)
    if checked.get("url") and not checked.get("region"):
        # vCluster looks a bucket's region up only at Amazon, and its client sends nothing without one.
        checked = {**checked, "region": _DEFAULT_REGION}
    return Store(store, found[2], {key.replace("_", "-"): value for key, value in checked.items() if value})


def why_unsupported(release: Release) -> str:
    """Say why vCluster can take no snapshot of this cluster; nothing if it can."""
    if minor_version(release.chart_version) < _OLDEST:
        return f"vCluster {release.chart_version} takes no snapshot requests"
    if dig(release.effective_values, "controlPlane.backingStore.etcd.deploy.enabled"):
        return "vCluster does not support snapshots of deployed etcd"
    return ""


def new_stamp(run: Run) -> str:
    """Return the date and time that name a snapshot."""
    return "DATE-TIME" if run.check_mode else datetime.now(timezone.utc).strftime("%Y%m%d-%H%M%S")


def take_snapshot(kube: Kube, run: Run, release: Release, store: Store, stamp: str, deadline: Deadline) -> str:
    """Take a snapshot, and return its URL once vCluster reports it complete."""
    url, where = store.locate(release.name, stamp)
    if run.change(Subject("snapshot", url, f"a snapshot of tenant {release.name}"), None, {"url": url}):
        request, options = {"spec": {"url": url}}, {**where, "release": _described(release)}
        with way_to(kube, release.name, release.namespace, store.server):
            status = _ask(kube, release, f"snapshot-request-{stamp}", request, options, deadline)
        if status["phase"] != "Completed":
            fix = "the free space on its volume" if store.type == "container" else "the address and credentials"
            raise SnapshotError(f"the snapshot to {url} ended as {status['phase']}: {_cause(status)}.", f"Check {fix}.")
    return url


def delete_snapshot(kube: Kube, run: Run, release: Release, store: Store, stamp: str, deadline: Deadline) -> bool:
    """Have vCluster delete a snapshot, and say whether it was there."""
    url, where = store.locate(release.name, stamp)
    request = {"spec": {"url": url}, "status": {"phase": "Deleting"}}
    status = _ask(kube, release, f"snapshot-delete-{stamp}", request, where, deadline)
    if status["phase"] == "Deleted":
        run.change(
            Subject("snapshot", url, f"an old snapshot of tenant {release.name}"), {"url": url}, None, destroys=True
        )
    elif "no such file" not in _cause(status):
        raise SnapshotError(f"the deletion of {url} ended as {status['phase']}: {_cause(status)}.")
    return bool(status["phase"] == "Deleted")


def _ask(kube: Kube, release: Release, purpose: str, request: Object, options: Object, deadline: Deadline) -> Object:
    """Make a request of the control plane, and return its last status."""
    name, namespace = f"{release.name}-{purpose}-{uuid.uuid4().hex[:5]}", release.namespace
    labels = {"snapshot-request": "", "vcluster-name": release.name, "vcluster-namespace": namespace}
    metadata = {"labels": {f"vcluster.loft.sh/{key}": value for key, value in labels.items()}}
    now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
    text = json.dumps({"metadata": {"name": name, "creationTimestamp": now}, **request})
    secret = SECRET.new(name, namespace, metadata=metadata, data=encoded({"snapshotOptions": json.dumps(options)}))
    asking = CONFIG_MAP.new(name, namespace, metadata=metadata, data={"snapshotRequest": text})
    with contextlib.ExitStack() as exits:
        with room_for_our_writes(kube, release.name, namespace, deadline):
            # vCluster deletes them too, but the Secret only if it gets that far, and the ConfigMap a day later.
            for kind, item in ((SECRET, secret), (CONFIG_MAP, asking)):
                exits.callback(kube.delete, kind, kube.create(kind, item))
        waiting = Wait(kube.run, "the snapshot", deadline)
        [answered] = waiting.watch(kube, CONFIG_MAP, namespace, _not_ended, name=name)
    return _status(answered)


def _cause(status: Object) -> str:
    return str(dig(status, "error.message", "no reason given")).rstrip(".")


def _described(release: Release) -> Object:
    """Return the release's details to store in a snapshot, so that vCluster can make a new cluster of it."""
    return {
        "releaseName": release.name,
        "releaseNamespace": release.namespace,
        "chartName": release.chart_name,
        "chartVersion": release.chart_version,
        "values": base64.b64encode(to_quoted_yaml(release.values).encode()).decode(),
    }


def _status(config_map: Object) -> Object:
    return dict(json.loads(config_map["data"]["snapshotRequest"]).get("status") or {})


def _not_ended(found: list[Object]) -> str | None:
    if not found:
        raise Failure("the snapshot request was deleted before it ended", "run again.")
    phase = _status(found[0]).get("phase")
    return None if phase in _ENDED else f"it is at {phase}" if phase else "the control plane has not taken it up"
