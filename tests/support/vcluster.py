"""One vCluster that a test manages through vcluster_tenant."""

import subprocess

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import merge
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.request import vcluster_request
from ansible_collections.gpufleet.tenancy.plugins.modules.vcluster_tenant import OPTIONS
from tests.support.cluster import NEVER_STARTS, lab_chart


def helm(*arguments):
    done = subprocess.run(["helm", *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Cluster:
    def __init__(self, lab, modules, name):
        self._modules, self.name = modules, name
        self._defaults = {
            "name": name,
            "chart": lab_chart(lab),
            "control_plane_selector": {"kubernetes.io/hostname": "cpu-01"},
        }

    def run(self, **options):
        return self._modules.run("vcluster_tenant", **{**self._defaults, **options})

    def attempt(self, **options):
        return self._modules.attempt("vcluster_tenant", **{**self._defaults, **options})

    def refusal(self, **options):
        return self._modules.refusal("vcluster_tenant", **{**self._defaults, **options})

    def install(self, values=None, **options):
        """The release alone: its API server never starts."""
        return self.run(values=merge(NEVER_STARTS, values or {}), wait=False, **options)

    def discard(self, kube):
        """Quicker than the module, which waits until all is gone."""
        for kind in (kinds.CLUSTER_ROLE_BINDING, kinds.CLUSTER_ROLE, kinds.NAMESPACE):
            labels = f"gpufleet.io/vcluster={self.name}" if kind is kinds.NAMESPACE else f"release={self.name}"
            for item in kube.find(kind, labels=labels):
                kube.delete(kind, item)
        for kind in (
            kinds.INGRESS,
            kube.kind("gateway.networking.k8s.io/v1", "TLSRoute"),
            kube.kind("route.openshift.io/v1", "Route"),
        ):
            kube.request("DELETE", kind.path(f"tenant-{self.name}"))


def request(**options):
    return vcluster_request(ArgumentSpecValidator(OPTIONS).validate({"name": "a", **options}).validated_parameters)
