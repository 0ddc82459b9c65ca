"""Internal: find out whether a cluster serves MutatingAdmissionPolicy, and in which version."""

from __future__ import annotations

from typing import NamedTuple

from .client import Kube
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
