"""Writes to the host as a tenant's syncer does."""

import copy

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import merge
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect

ONE_GPU = {"resources": {"limits": {"nvidia.com/gpu": "1"}}}


class Syncer:
    """Writes to the host as vCluster does."""

    def __init__(self, client, tenant):
        self.client, self.namespace = client, f"tenant-{tenant}"

    def place(self, body):
        body = merge(copy.deepcopy(body), {"metadata": {"namespace": self.namespace}})
        return merge(body, {"spec": {"serviceAccountName": "default"}}) if body["kind"] == "Pod" else body

    def try_create(self, body):
        path = self.client.kind("v1", body["kind"]).path(self.namespace)
        return self.client.request("POST", path, self.place(body), query={"dryRun": "All"})

    def try_patch(self, name, changes, subresource=""):
        path = kinds.POD.path(self.namespace, name) + subresource
        media = "application/strategic-merge-patch+json"
        return self.client.request("PATCH", path, changes, query={"dryRun": "All"}, content_type=media)

    def try_delete(self, name, grace):
        query = {"dryRun": "All", "gracePeriodSeconds": grace}
        return self.client.request("DELETE", kinds.POD.path(self.namespace, name), query=query)

    def denial(self, attempt, *arguments):
        with pytest.raises(ApiError) as denied:
            attempt(*arguments)
        assert denied.value.status == 403
        return str(denied.value)


def syncer_of(lab, tenant):
    user = f"system:serviceaccount:tenant-{tenant}:vc-{tenant}"
    with connect({"kubeconfig": str(lab.kubeconfig), "impersonate_user": user}, Run()) as client:
        yield Syncer(client, tenant)
