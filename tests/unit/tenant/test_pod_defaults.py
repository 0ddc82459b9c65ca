"""Which policies each kind of tenant gets in its own cluster."""

from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.claim import Claim
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.spec import TenantSpec
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.request import VCluster
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.values import API_FLAGS, default_values
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.apps.pod_defaults import PodDefaults
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.input.tenant import Tenant

ON_THE_HOST = ["gpu-pods", "rollouts", "tolerations"]


@pytest.mark.parametrize(
    ("variables", "enforced", "expected"),
    [
        ({"trusted": True}, None, [*ON_THE_HOST, "debug-containers"]),
        ({"trusted": True}, True, [*ON_THE_HOST, "metadata-guard", "debug-containers"]),
        ({"trusted": True, "pod_security": "privileged", "gpu_fractions": True}, True, ON_THE_HOST),
        ({"isolation": "dedicated"}, None, [*ON_THE_HOST, "metadata-guard"]),
        ({"isolation": "dedicated", "runai": "central"}, None, []),
        ({"isolation": "private"}, None, ["gpu-pods", "rollouts"]),
    ],
)
def test_each_kind_of_tenant_gets_its_policies(variables, enforced, expected):
    spec = TenantSpec(**variables)
    job = SimpleNamespace(
        name="a",
        kube=MagicMock(),
        spec=spec,
        tenant=Tenant(spec, VCluster("a", "tenant-a", spec.isolation)),
        wanted=Claim(spec.isolation),
        request=SimpleNamespace(settings={"network_policy_enforced": enforced}),
    )
    assert [policy.name for policy in PodDefaults().policies(job, can_mutate=True)] == expected


@pytest.mark.parametrize(("version", "count"), [("v1.33.4", 0), ("v1.34.0", 2), ("v1.35.9", 2), ("v1.36.0", 0)])
def test_only_the_versions_with_the_beta_get_flags(version, count):
    assert len(dig(default_values(VCluster("a", "tenant-a", mutates=True), "", version), API_FLAGS, [])) == count
