"""Internal: have a control plane save its data, with the Secret and ConfigMap that `vcluster snapshot create` makes."""

from __future__ import annotations

import base64
import json
import re
from dataclasses import dataclass, field
from datetime import datetime, timezone

from .._data import Object, dig, to_quoted_yaml
from .._errors import Failure
from .._helm.release import Release
from .._input import options
from .._kube.client import Kube
from .._kube.kinds import CONFIG_MAP, SECRET
from .._kube.objects import encoded
from .._kube.wait import Wait
from .._run import Deadline, Run
from .request import minor_version

_OLDEST = (0, 29)
_ENDED = ("Completed", "PartiallyFailed", "Failed", "Canceled")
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


@dataclass(frozen=True)
class Store:
    type: str
    folder: str
    options: Object = field(repr=False)

    def locate(self, tenant: str, stamp: str) -> tuple[str, Object]:
        """The URL of one snapshot, and the same as vCluster's options."""
        path = f"{self.folder}/{tenant}:{stamp}" if self.type == "oci" else f"{self.folder}/{tenant}-{stamp}.tar.gz"
        path = f"/{path}" if self.type == "container" else path
        bucket, __, key = path.partition("/")
        place = {"s3": {"bucket": bucket, "key": key}, "oci": {"repository": path}, "container": {"path": path}}
        return f"{self.type}://{path}", {"type": self.type, self.type: {**self.options, **place[self.type]}}


def read_store(run: Run, what: str, url: str, given: Object) -> Store:
    """`what` begins the names of the two variables."""
    found = _URL.fullmatch(url)
    if not found:
        raise Failure(
            f"{what}_url must be s3://BUCKET/FOLDER, oci://REGISTRY/FOLDER or container:///FOLDER; "
            f"credentials and other settings go in {what}_options."
        )
    store = found[1].partition(":")[0]
    known = _STORE_OPTIONS[store]
    run.conceal(*(str(value) for key, value in given.items() if value and known.get(key) is _SECRET))
    checked = options(known)(f"{what}_options", given)
    return Store(store, found[2], {key.replace("_", "-"): value for key, value in checked.items() if value})


def check_can_snapshot(release: Release) -> None:
    fix = "upgrade this tenant in a run of its own without a snapshot"
    if minor_version(release.chart_version) < _OLDEST:
        raise Failure(f"vCluster {release.chart_version} takes no snapshot requests; {fix}.")
    if dig(release.effective_values, "controlPlane.backingStore.etcd.deploy.enabled"):
        raise Failure(f"vCluster does not support snapshots of deployed etcd; back that up yourself, and {fix}.")


def take_snapshot(kube: Kube, run: Run, release: Release, store: Store, deadline: Deadline) -> str:
    """Its URL, once vCluster reports it complete."""
    now, namespace = datetime.now(timezone.utc), release.namespace
    stamp = now.strftime("%Y%m%d-%H%M%S")
    url, where = store.locate(release.name, "DATE-TIME" if run.check_mode else stamp)
    if not run.change(f"a snapshot of tenant {release.name}", None, {"url": url}):
        return url
    name = f"{release.name}-snapshot-request-{stamp}"
    labels = {"snapshot-request": "", "vcluster-name": release.name, "vcluster-namespace": namespace}
    metadata = {"labels": {f"vcluster.loft.sh/{key}": value for key, value in labels.items()}}
    request = {
        "metadata": {"name": name, "creationTimestamp": now.strftime("%Y-%m-%dT%H:%M:%SZ")},
        "spec": {"url": url},
    }
    data = encoded({"snapshotOptions": json.dumps({**where, "release": _described(release)})})
    secret = kube.create(SECRET, SECRET.new(name, namespace, metadata=metadata, data=data))
    try:
        asking = CONFIG_MAP.new(name, namespace, metadata=metadata, data={"snapshotRequest": json.dumps(request)})
        kube.create(CONFIG_MAP, asking)
        [answered] = Wait(run, "the snapshot", deadline).watch(kube, CONFIG_MAP, namespace, _not_ended, name=name)
    finally:
        # vCluster deletes it too, but only if it gets that far.
        kube.delete(SECRET, secret)
    status = _status(answered)
    if status["phase"] != "Completed":
        cause = dig(status, "error.message", "no reason given").rstrip(".")
        raise Failure(f"the snapshot to {url} ended as {status['phase']}: {cause}. Check the address and credentials.")
    return url


def _described(release: Release) -> Object:
    """Stored in the snapshot, so that vCluster can make a new cluster of it."""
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
        raise Failure("the snapshot request was deleted before it ended; run again.")
    phase = _status(found[0]).get("phase")
    return None if phase in _ENDED else f"it is at {phase}" if phase else "the control plane has not taken it up"
