"""An installing role's task, without the seconds that Ansible takes; and putting the lab back."""

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Deadline
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.gpu_operator import values as gpu
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.installer.variables import (
    RoleVariables,
    read_role_variables,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.kai_scheduler import values as kai
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.network_operator import values as network
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.nodewright import steps as nodewright
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.platform import values as platform
from lab.upstream.systems import is_real
from tests.support.cluster import kubectl, lab_chart
from tests.support.running import ROOT

ROLES = {
    "gpu_operator": gpu,
    "kai_scheduler": kai,
    "network_operator": network,
    "nodewright": nodewright,
    "vcluster_platform": platform,
}
PLATFORM = {"host": "platform.example.com", "admin_password": "correct horse battery"}
PARTS = {
    "gpu_operator": "GPU Operator",
    "kai_scheduler": "KAI Scheduler",
    "network_operator": "Network Operator",
    "vcluster_platform": "vCluster Platform",
}
KAI_OF_THE_LAB = {"cdi": True, "default_queue_gpus": "unlimited"}
"""What makes the real KAI as its stand-in is from the start."""
LEFT_BY_CHARTS = {
    "gpu_operator": ["crd/clusterpolicies.nvidia.com", "namespace/gpu-operator"],
    "kai_scheduler": [f"crd/{plural}.kai.scheduler" for plural in ("configs", "schedulingshards", "topologies")],
    "network_operator": ["crd/nicclusterpolicies.mellanox.com", "namespace/network-operator"],
    "vcluster_platform": ["namespace/vcluster-platform"],
}


def variables_of(role, **given):
    defaults = yaml.safe_load((ROOT / "roles" / role / "defaults/main.yml").read_text())
    return defaults | {f"{role}_{name}": value for name, value in given.items()}


class Role:
    def __init__(self, lab, modules, role, kubeconfig=None, **usual):
        self._modules, self._role, self._release = modules, role, role.replace("_", "-")
        self._usual = {"chart": lab_chart(lab), "timeout": 120, **usual}
        self._connection = {"kubeconfig": kubeconfig} if kubeconfig else {}

    def attempt(self, check_mode=False, health_seconds=None, **given):
        """`health_seconds` shortens only the wait for health."""
        variables = variables_of(self._role, **self._usual | given)
        options = {"part": PARTS[self._role], "src": ROOT / "roles" / self._role / "files", "variables": variables}
        with pytest.MonkeyPatch.context() as patch:
            if health_seconds:
                patch.setattr(RoleVariables, "deadline", lambda _self: Deadline(health_seconds))
            return self._modules.attempt("site_install", check_mode=check_mode, **options, **self._connection)

    def run(self, **given):
        result = self.attempt(**given)
        assert not result.get("failed"), result["msg"]
        return result

    def failure(self, **given):
        result = self.attempt(**given)
        assert result.get("failed"), result
        return result["msg"]

    def refusal(self, **given):
        result = self.attempt(**given)
        assert result.get("failed"), result
        assert not result["changed"], result
        return result["msg"]

    def remove(self):
        return self.run(state="absent", confirm_delete=self._release)

    def erase(self):
        """Also what a removal keeps."""
        if self._role == "kai_scheduler" and is_real("kai"):
            # Other tests need it to schedule.
            self.run(**KAI_OF_THE_LAB)
            return
        self.remove()
        kubectl("delete", "--ignore-not-found", *LEFT_BY_CHARTS[self._role])
        if self._role == "kai_scheduler":
            self._modules.run("kai_queue", name="default-queue", gpu={"limit": "unlimited"})


def settings_of(role, **given):
    if role == "nodewright":
        return nodewright.read_nodewright(variables_of(role, **given))
    usual = PLATFORM if role == "vcluster_platform" else {}
    settings = read_role_variables(role, ROLES[role].READERS, variables_of(role, **usual | given))
    if role not in ("kai_scheduler", "network_operator"):
        ROLES[role].check_settings(settings)
    return settings


def values_of(role, **given):
    return ROLES[role].helm_values(settings_of(role, **given))
