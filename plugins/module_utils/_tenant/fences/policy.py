"""Internal: the host's admission policy, which holds every tenant to its queue and its nodes.

It judges what a tenant's syncer writes, and what becomes of the tenant's PodGroups. It reads the tenant's settings
from the namespace, which no tenant can edit. No user's text becomes CEL.
"""

from __future__ import annotations

from ..._core.errors import Failure
from ..._core.names import DOMAIN, OURS, TENANT_LABEL
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.ensure import ensure_spec
from ..._kube.kinds import BINDING, POLICY
from ..._systems.kai.queue import require_kai
from ..job import Onboarding
from ..layer import Layer
from .borrowing import ensure_borrowing_policy
from .gang_policy import ensure_gang_policy
from .rules import claims, counting, devices, gangs, host, network, placement, queue, rdma, serving, spark
from .rules.rule import IS_SYNCER, VARIABLES, one_line, validation

POLICY_NAME = f"tenants.{DOMAIN}"

_VARIABLES = {
    **VARIABLES,
    **gangs.VARIABLES,
    **queue.VARIABLES,
    **spark.VARIABLES,
    **placement.VARIABLES,
    **devices.VARIABLES,
    **claims.VARIABLES,
    **serving.VARIABLES,
}
# Order matters: if an object breaks several rules, the user sees the first one's advice.
_RULES = (
    *gangs.RULES,
    *queue.RULES,
    *counting.RULES,
    *spark.RULES,
    *placement.RULES,
    *devices.RULES,
    *rdma.RULES,
    *claims.RULES,
    *host.RULES,
    *serving.RULES,
    *network.RULES,
)

# The status subresource can change labels and annotations too.
_PODS = ["pods", "pods/ephemeralcontainers", "pods/resize", "pods/status"]
_JUDGED = (
    ("", "v1", ["CREATE", "UPDATE"], [*_PODS, "configmaps", "persistentvolumeclaims", "secrets", "services"]),
    ("", "v1", ["DELETE"], ["pods"]),
    ("", "v1", ["CREATE", "UPDATE"], ["endpoints"]),
    ("discovery.k8s.io", "v1", ["CREATE", "UPDATE"], ["endpointslices"]),
    ("gateway.networking.k8s.io", "v1", ["CREATE", "UPDATE"], ["httproutes"]),
    ("networking.k8s.io", "v1", ["CREATE", "UPDATE"], ["ingresses", "networkpolicies"]),
    ("networking.k8s.io", "v1", ["DELETE"], ["networkpolicies"]),
    ("scheduling.run.ai", "v2alpha2", ["CREATE", "UPDATE", "DELETE"], ["podgroups"]),
)


class Admission(Layer):
    """The layer that installs the policy. All tenants share it, so the audit checks it once for the fleet."""

    def check(self, job: Onboarding) -> None:
        if job.tenant.has_host_queue:
            require_kai(job.kube)
        if not job.kube.kind(POLICY.api_version, POLICY.name):
            raise Failure(
                "the host has no ValidatingAdmissionPolicy, which enforces the quota", "upgrade it to 1.30 or later."
            )

    def ensure(self, job: Onboarding) -> None:
        ensure_policy(job.kube, job.run)


def ensure_policy(kube: Kube, run: Run) -> None:
    # Include the API server's defaults, so that the live spec can be compared exactly.
    tenants = {
        "matchPolicy": "Equivalent",
        "namespaceSelector": {"matchExpressions": [{"key": TENANT_LABEL, "operator": "Exists"}]},
        "objectSelector": {},
    }
    resources = [
        {"apiGroups": [group], "apiVersions": [version], "operations": verbs, "resources": names, "scope": "Namespaced"}
        for group, version, verbs, names in _JUDGED
    ]
    policy = {
        "failurePolicy": "Fail",
        "matchConstraints": {**tenants, "resourceRules": resources},
        "matchConditions": [
            {"name": "written-for-the-tenant", "expression": f"{IS_SYNCER} || request.resource.resource == 'podgroups'"}
        ],
        "variables": [{"name": name, "expression": one_line(value)} for name, value in _VARIABLES.items()],
        "validations": [validation(rule) for rule in _RULES],
    }
    binding = {"policyName": POLICY_NAME, "validationActions": ["Deny"], "matchResources": tenants}
    for kind, spec in ((POLICY, policy), (BINDING, binding)):
        ensure_spec(kube, run, kind, kind.new(POLICY_NAME, metadata={"labels": OURS}, spec=spec))
    ensure_gang_policy(kube, run, tenants)
    ensure_borrowing_policy(kube, run, tenants)
