"""Internal: the host's policy that keeps every tenant's pods from mounting a dataset's export without a claim.

It exists only while the host has a dataset. It takes no parameters, since an API server may stop following those of a
policy that was deleted and made again, and then admits everything.
"""

from __future__ import annotations

import json

from ..._core.names import DOMAIN, OURS, TENANT_LABEL
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.ensure import ensure_deleted, ensure_spec
from ..._kube.kinds import BINDING, POLICY
from ..._kube.objects import is_terminating, labels_of
from .volumes import find_volumes

DATASETS_POLICY = f"datasets.{DOMAIN}"

_IS_SYNCER = "request.userInfo.username.startsWith('system:serviceaccount:' + request.namespace + ':')"
# These hand out credentials, and mount no file server.
_HARMLESS_DRIVERS = ["secrets-store.csi.k8s.io", "csi.cert-manager.io", "csi.spiffe.io"]
# Pod Security's baseline allows both types. A server has many names, so no address is compared.
_RULE = {
    "expression": "object.spec.?volumes.orValue([]).all(v, !has(v.nfs) "
    f"&& (!has(v.csi) || v.csi.driver in {json.dumps(_HARMLESS_DRIVERS)}))",
    "message": "a volume of type nfs or csi could open a shared dataset: use a claim, or ask the operator for "
    "tenant_datasets",
    "reason": "Forbidden",
}


def ensure_mount_policy(kube: Kube, run: Run) -> None:
    # Include the API server's defaults, so that the live spec can be compared exactly.
    tenants = {"matchExpressions": [{"key": TENANT_LABEL, "operator": "Exists"}]}
    where = {"matchPolicy": "Equivalent", "namespaceSelector": tenants, "objectSelector": {}}
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    policy = {
        "failurePolicy": "Fail",
        "matchConstraints": {**where, "resourceRules": [{**pods, "scope": "Namespaced"}]},
        "matchConditions": [{"name": "written-for-the-tenant", "expression": _IS_SYNCER}],
        "validations": [_RULE],
    }
    binding = {"policyName": DATASETS_POLICY, "validationActions": ["Deny"], "matchResources": where}
    for kind, spec in ((POLICY, policy), (BINDING, binding)):
        ensure_spec(kube, run, kind, kind.new(DATASETS_POLICY, metadata={"labels": OURS}, spec=spec))


def release_mount_policy(kube: Kube, run: Run, tenant: str) -> None:
    """Remove the policy for a tenant without datasets, unless another tenant has one."""

    def is_needed() -> bool:
        return any(
            labels_of(each).get(TENANT_LABEL) != tenant and not is_terminating(each) for each in find_volumes(kube)
        )

    policy = kube.get(POLICY, DATASETS_POLICY)
    if not policy or is_needed():
        return
    ensure_deleted(kube, run, BINDING, kube.get(BINDING, DATASETS_POLICY))
    ensure_deleted(kube, run, POLICY, policy)
    # Another run may have made a volume meanwhile. It looks at the policy after that, so one of the two sees the other.
    if not run.check_mode and is_needed():
        ensure_mount_policy(kube, run)
