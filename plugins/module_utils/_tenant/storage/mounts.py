"""Internal: the host's policy that keeps every tenant's pods from mounting a dataset other than read-only.

Its parameters are the datasets' volumes. So it judges a pod once for each, and does nothing on a host that has none.
"""

from __future__ import annotations

from ..._core.names import DOMAIN, OURS, TENANT_LABEL
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.ensure import ensure_spec
from ..._kube.kinds import BINDING, POLICY, VOLUME
from .dataset import DATASET_LABEL

DATASETS_POLICY = f"datasets.{DOMAIN}"

_IS_SYNCER = "request.userInfo.username.startsWith('system:serviceaccount:' + request.namespace + ':')"
_RULES = {
    # Pod Security's baseline allows these. A server has many names, so no address is compared.
    "object.spec.volumes.all(v, !has(v.nfs) && !(has(v.csi) "
    "&& v.csi.driver in ['nfs.csi.k8s.io', string(params.spec.?csi.?driver.orValue(''))]))": (
        "a volume of type nfs, or of a dataset's CSI driver, could open a shared dataset: use a claim, and ask the "
        "operator for tenant_datasets"
    ),
    # A driver may ignore mount options, and is told that a volume is read-only by this field alone.
    "!has(params.spec.csi) || params.spec.?claimRef.?namespace.orValue('') != request.namespace "
    "|| object.spec.volumes.all(v, !has(v.persistentVolumeClaim) || v.persistentVolumeClaim.?readOnly.orValue(false) "
    "|| v.persistentVolumeClaim.claimName != params.spec.claimRef.name)": (
        "a dataset is read-only: add readOnly: true beside its claimName"
    ),
}


def ensure_mount_policy(kube: Kube, run: Run) -> None:
    # Include the API server's defaults, so that the live spec can be compared exactly.
    tenants = {"matchExpressions": [{"key": TENANT_LABEL, "operator": "Exists"}]}
    where = {"matchPolicy": "Equivalent", "namespaceSelector": tenants, "objectSelector": {}}
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    policy = {
        "failurePolicy": "Fail",
        "paramKind": {"apiVersion": VOLUME.api_version, "kind": VOLUME.name},
        "matchConstraints": {**where, "resourceRules": [{**pods, "scope": "Namespaced"}]},
        "matchConditions": [{"name": "a-tenants-volumes", "expression": f"has(object.spec.volumes) && {_IS_SYNCER}"}],
        "validations": [{"expression": rule, "message": why, "reason": "Forbidden"} for rule, why in _RULES.items()],
    }
    volumes = {"selector": {"matchLabels": {**OURS, DATASET_LABEL: "true"}}, "parameterNotFoundAction": "Allow"}
    binding = {"policyName": DATASETS_POLICY, "validationActions": ["Deny"], "matchResources": where}
    for kind, spec in ((POLICY, policy), (BINDING, {**binding, "paramRef": volumes})):
        ensure_spec(kube, run, kind, kind.new(DATASETS_POLICY, metadata={"labels": OURS}, spec=spec))
