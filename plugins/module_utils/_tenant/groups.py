"""Internal: the groups that may administer or view a tenant's cluster."""

from __future__ import annotations

from .._kube.client import Kube
from .._kube.ensure import ensure_applied, ensure_deleted
from .._kube.kinds import CLUSTER_ROLE_BINDING
from .._names import OURS
from .._run import Run
from .spec import Tenant

_RBAC = "rbac.authorization.k8s.io"
_ROLES = {"admin_groups": "cluster-admin", "viewer_groups": "view"}


def has_groups(tenant: Tenant) -> bool:
    return any(tenant.spec[variable] for variable in _ROLES)


def ensure_groups(inside: Kube | None, run: Run, tenant: Tenant) -> None:
    """Without a client, this plans for a cluster that does not exist yet."""
    for variable, role in _ROLES.items():
        name = f"gpufleet-{variable.replace('_', '-')}"
        binding = CLUSTER_ROLE_BINDING.new(
            name,
            metadata={"labels": OURS},
            roleRef={"apiGroup": _RBAC, "kind": "ClusterRole", "name": role},
            subjects=[{"apiGroup": _RBAC, "kind": "Group", "name": group} for group in tenant.spec[variable]],
        )
        if inside and binding["subjects"]:
            ensure_applied(inside, run, CLUSTER_ROLE_BINDING, binding)
        elif inside:
            ensure_deleted(inside, run, CLUSTER_ROLE_BINDING, inside.get(CLUSTER_ROLE_BINDING, name))
        elif binding["subjects"]:
            run.change(CLUSTER_ROLE_BINDING.describe(name), None, binding)
