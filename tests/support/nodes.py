"""Nodes that leave the cluster and come back."""

import contextlib

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from tests.support.running import eventually


def taints(kube, name):
    return {taint["key"]: taint.get("value") for taint in dig(kube.get(kinds.NODE, name), "spec.taints", [])}


@contextlib.contextmanager
def away(kube, name):
    """Delete a Node. Afterwards it registers again as a kubelet does, without any mark of ours."""
    node = kube.get(kinds.NODE, name)
    labels = {key: value for key, value in node["metadata"]["labels"].items() if not key.startswith("gpufleet.io/")}
    kube.delete(kinds.NODE, node)
    try:
        yield
    finally:
        kube.create(kinds.NODE, kinds.NODE.new(name, metadata={"labels": labels}, status=node["status"]))


def register_again(kube, name):
    with away(kube, name):
        pass


def age_in_order(kube, names):
    """Make the first node the oldest and so on, as they were before other tests registered some again."""
    born = [kube.get(kinds.NODE, name)["metadata"]["creationTimestamp"] for name in names]
    if born != sorted(born):
        for name in names:
            register_again(kube, name)
        eventually(lambda: not any(taints(kube, name) for name in names))


@contextlib.contextmanager
def reporting(kube, name, status):
    """Have a node report these fields of its status, such as a monitor's conditions or fewer GPUs."""

    def report(fields):
        path = f"{kinds.NODE.path(None, name)}/status"
        kube.request("PATCH", path, {"status": fields}, content_type="application/strategic-merge-patch+json")

    before = kube.get(kinds.NODE, name)["status"]
    report(status)
    try:
        yield
    finally:
        added = [{"type": each["type"], "$patch": "delete"} for each in status.get("conditions", [])]
        report({key: before[key] for key in status} | ({"conditions": added} if added else {}))
