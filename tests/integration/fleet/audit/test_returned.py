"""The audit judges the pod that the host would store, which a mutating policy may have changed."""

import contextlib

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.mutating import mutating_kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.apps.gpu_pods import Room, gpu_pods_policy
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.apps.in_force import wait_until_in_force
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.apps.policy_objects import objects_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.apps.tolerations import tolerations_policy
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.policy import adding, json_patch
from tests.support.cluster import existing
from tests.support.fleet import PAUSED, Fleet, evidence, statuses

NAME = "mutated"
TO_KAI = gpu_pods_policy(NAME, [], Room(0, None), is_on_host=True, on_demand=True)


@pytest.fixture(scope="module")
def fleet(modules, playbooks, module_tenants):
    return Fleet(modules, playbooks, module_tenants, {NAME: {"tenant_trusted": True, **PAUSED}}).onboard()


@contextlib.contextmanager
def on_host(kube, *policies):
    served, only = mutating_kinds(kube), {"namespaceSelector": {"matchLabels": {"gpufleet.io/tenant": NAME}}}
    with contextlib.ExitStack() as exits:
        for policy in policies:
            spec = {**policy.spec, "matchConstraints": policy.spec["matchConstraints"] | only}
            for kind, item in objects_of(policy._replace(spec=spec), served):
                exits.enter_context(existing(kube, kind, item))
        wait_until_in_force(kube, kube.run, NAME, served, mutates=True)
        yield


def test_an_evasion_that_the_host_mends_is_no_finding(kube, fleet):
    with on_host(kube, TO_KAI, tolerations_policy(NAME, [])):
        assert statuses(fleet.audit(audit_fail_on="never"), NAME)["evasions"] == "pass"


def test_an_honest_pod_that_the_host_sends_elsewhere_is_one(kube, fleet):
    astray = json_patch(adding("/metadata/labels", "{'kai.scheduler/queue': 'other'}"))
    binding = kube.get(kinds.BINDING, "tenants.gpufleet.io")
    kube.delete(kinds.BINDING, binding)
    try:
        with on_host(kube, TO_KAI._replace(spec=TO_KAI.spec | {"mutations": [astray]})):
            wait_until_in_force(kube, kube.run, NAME, (kinds.POLICY, kinds.BINDING), mutates=False)
            found = evidence(fleet.audit(audit_fail_on="never"), NAME, "evasions")
    finally:
        fleet.onboard()
        wait_until_in_force(kube, kube.run, NAME, (kinds.POLICY, kinds.BINDING), mutates=False)
    assert "The host would admit" in found
    assert "another queue, which the host itself gives an honest pod" in found
