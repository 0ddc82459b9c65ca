"""Internal: make an untrusted tenant's debug containers pull their images, as its other containers do.

Its API server's plugin AlwaysPullImages does not look at them. So the host refuses one that could start from a node's
cache. The tenant's own API refuses it first, since vCluster stops updating a pod whose edit the host has refused.
"""

from __future__ import annotations

from functools import partial

from ..._core.data import Object
from ..._core.names import DOMAIN, OURS
from ..._core.run import Run, Subject
from ..._kube.client import Kube
from ..._kube.ensure import ensure_deleted, ensure_patched, ensure_spec, metadata_patch
from ..._kube.kinds import BINDING, NAMESPACE, POLICY
from ..._kube.objects import is_ours
from ..checks import ACCESS, ADMITTED, Check
from ..job import Job, Onboarding
from ..layer import Layer

IMAGES_POLICY = f"images.{DOMAIN}"
_LABEL = f"{DOMAIN}/always-pull"
_EARLIER = "oldObject.spec.?ephemeralContainers.orValue([])"
_RULE = {
    "expression": "object.spec.?ephemeralContainers.orValue([]).all(c, c.imagePullPolicy == 'Always' "
    f"|| {_EARLIER}.exists(earlier, earlier.name == c.name))",
    "message": "a debug container must pull its image, since tenant_trusted is false: add --image-pull-policy=Always",
    "reason": "Forbidden",
}


class ImagePulls(Layer):
    def ensure(self, job: Onboarding) -> None:
        """Put the tenant's namespace under the host's policy, or take it out."""
        namespace, wanted = job.tenant.namespace, {_LABEL: "true" if job.tenant.cluster.always_pulls else None}
        if job.tenant.cluster.always_pulls:
            _ensure_policy(job.kube, job.run, {"matchLabels": wanted})
        subject = Subject(NAMESPACE.name, namespace, f"Namespace {namespace}'s rule on images")
        plan = partial(metadata_patch, section="labels", wanted=wanted)
        ensure_patched(job.kube, job.run, NAMESPACE, namespace, plan, subject)

    def ensure_inside(self, job: Onboarding, inside: Kube | None) -> None:
        """Give the tenant's own API the same policy, if it is new enough to have policies."""
        if inside and not job.tenant.cluster.always_pulls:
            for kind in (BINDING, POLICY):
                live = inside.get(kind, IMAGES_POLICY)
                ensure_deleted(inside, job.run, kind, live if live and is_ours(live) else None)
        elif inside and inside.kind(POLICY.api_version, POLICY.name):
            _ensure_policy(inside, job.run, {})

    def audit_of(self, subject: Subject, job: Job, *, is_inside: bool) -> Check | None:
        return ACCESS if is_inside else ADMITTED


def _ensure_policy(kube: Kube, run: Run, namespaces: Object) -> None:
    # Include the API server's defaults, so that the live spec can be compared exactly.
    where = {"matchPolicy": "Equivalent", "namespaceSelector": namespaces, "objectSelector": {}}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "scope": "Namespaced"}
    constraints = {**where, "resourceRules": [{**rule, "resources": ["pods/ephemeralcontainers"]}]}
    policy = {"failurePolicy": "Fail", "matchConstraints": constraints, "validations": [_RULE]}
    binding = {"policyName": IMAGES_POLICY, "validationActions": ["Deny"], "matchResources": where}
    for kind, spec in ((POLICY, policy), (BINDING, binding)):
        ensure_spec(kube, run, kind, kind.new(IMAGES_POLICY, metadata={"labels": OURS}, spec=spec))
