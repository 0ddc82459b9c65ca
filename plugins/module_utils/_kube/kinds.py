"""Internal: where each kind of object lives in the API, so that known kinds need no discovery."""

from __future__ import annotations

from dataclasses import dataclass
from urllib.parse import quote

from .._core.data import Object
from .._core.run import Subject


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str
    plural: str
    namespaced: bool = True

    def path(self, namespace: str | None = None, name: str | None = None) -> str:
        parts = ["namespaces", namespace] if self.namespaced and namespace else []
        parts += [self.plural] if name is None else [self.plural, name]
        return "/".join([group_path(self.api_version), *(quote(part, safe=":") for part in parts)])

    def subject(self, name: str, namespace: str | None = None) -> Subject:
        return Subject(self.name, f"{namespace}/{name}" if self.namespaced and namespace else name)

    def describe(self, name: str, namespace: str | None = None) -> str:
        return str(self.subject(name, namespace))

    def new(self, name: str, namespace: str | None = None, *, metadata: Object | None = None, **body: object) -> Object:
        identity = {"name": name, "namespace": namespace} if self.namespaced else {"name": name}
        return {"apiVersion": self.api_version, "kind": self.name, "metadata": {**identity, **(metadata or {})}, **body}


def group_path(api_version: str) -> str:
    return f"/{'apis' if '/' in api_version else 'api'}/{quote(api_version)}"


CLUSTER_ROLE = Kind("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", False)
CLUSTER_ROLE_BINDING = Kind("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings", False)
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
DAEMON_SET = Kind("apps/v1", "DaemonSet", "daemonsets")
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
DISRUPTION_BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
EVENT = Kind("v1", "Event", "events")
INGRESS = Kind("networking.k8s.io/v1", "Ingress", "ingresses")
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")
LIMIT_RANGE = Kind("v1", "LimitRange", "limitranges")
NAMESPACE = Kind("v1", "Namespace", "namespaces", False)
NETWORK_POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")
NODE = Kind("v1", "Node", "nodes", False)
POD = Kind("v1", "Pod", "pods")
PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", False)
RESOURCE_QUOTA = Kind("v1", "ResourceQuota", "resourcequotas")
ROLE = Kind("rbac.authorization.k8s.io/v1", "Role", "roles")
ROLE_BINDING = Kind("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings")
SECRET = Kind("v1", "Secret", "secrets")
SERVICE = Kind("v1", "Service", "services")
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts")
STATEFUL_SET = Kind("apps/v1", "StatefulSet", "statefulsets")
STORAGE_CLASS = Kind("storage.k8s.io/v1", "StorageClass", "storageclasses", False)
VOLUME = Kind("v1", "PersistentVolume", "persistentvolumes", False)
VOLUME_CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")

BUILT_IN = {(kind.api_version, kind.name): kind for kind in list(globals().values()) if isinstance(kind, Kind)}


# Not among the built-in kinds, since discovery must tell whether a cluster is new enough to have them.
_ADMISSION = "admissionregistration.k8s.io/v1"
BINDING = Kind(_ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", False)
POLICY = Kind(_ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", False)
