"""Internal: the policy inside a tenant that takes JupyterHub's privileged init container out of its notebooks.

That container closes the cloud's metadata address with iptables, and Pod Security refuses every notebook for it. It is
taken out only where the host's network policy is known to close the same address.
"""

from __future__ import annotations

from ..._core.data import dig
from ..._systems.vcluster.values import LINK_LOCAL, default_values, with_user_values
from ..job import Onboarding
from ..policy import Policy, adding, cel, json_patch, matching

_FIRST = "dyn(object).spec.?initContainers.orValue([])"
_IS_GUARD = """(c.name == 'block-cloud-metadata' && c.?securityContext.?privileged.orValue(false)
    && '169.254.169.254' in c.?command.orValue([]))"""


def can_replace_guard(job: Onboarding) -> bool:
    """Say whether Pod Security would refuse that container, and the host does its work."""
    spec, cluster = job.spec, job.tenant.cluster
    network = dig(with_user_values(default_values(cluster, "", ""), cluster.values), "policies.networkPolicy")
    is_closed = dig(network, "enabled") and LINK_LOCAL in dig(network, "workload.publicEgress.except", [])
    # An untrusted tenant is onboarded only where network policy is enforced.
    is_enforced = not spec.trusted or job.request.settings["network_policy_enforced"]
    is_reopened = dig(network, "workload.egress")
    return bool(spec.pod_security != "privileged" and is_closed and is_enforced and not is_reopened)


def metadata_guard_policy() -> Policy:
    spec = {
        "matchConstraints": matching("", "v1", "pods", "CREATE"),
        "matchConditions": [{"name": "has-the-guard", "expression": cel(f"{_FIRST}.exists(c, {_IS_GUARD})")}],
        "failurePolicy": "Ignore",
        "mutations": [json_patch(adding("/spec/initContainers", f"{_FIRST}.filter(c, !{_IS_GUARD})"))],
    }
    return Policy("metadata-guard", "the policy on JupyterHub's privileged init container", spec)
