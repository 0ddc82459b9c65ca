"""Internal: find the version in which a cluster serves MutatingAdmissionPolicy, and keep such a policy."""

from __future__ import annotations

from typing import NamedTuple

from .._core.data import Object
from .._core.names import OURS
from .._core.run import Run
from .client import Kube
from .ensure import ensure_spec
from .kinds import Kind


class MutatingKinds(NamedTuple):
    policy: Kind
    binding: Kind


def mutating_kinds(kube: Kube) -> MutatingKinds | None:
    """Return both kinds. They are v1 from Kubernetes 1.36, and a beta behind flags in 1.34 and 1.35."""
    for version in ("admissionregistration.k8s.io/v1", "admissionregistration.k8s.io/v1beta1"):
        policy = kube.kind(version, "MutatingAdmissionPolicy")
        if policy and (binding := kube.kind(version, "MutatingAdmissionPolicyBinding")):
            return MutatingKinds(policy, binding)
    return None


def ensure_mutating_policy(kube: Kube, run: Run, name: str, policy: Object, match_resources: Object) -> None:
    """Keep a policy and its binding, if the cluster serves them."""
    if kinds := mutating_kinds(kube):
        binding = {"policyName": name, "matchResources": match_resources}
        for kind, spec in ((kinds.policy, policy), (kinds.binding, binding)):
            ensure_spec(kube, run, kind, kind.new(name, metadata={"labels": OURS}, spec=spec))
