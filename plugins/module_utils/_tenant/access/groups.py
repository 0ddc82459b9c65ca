"""Internal: the groups that may administer or view a tenant's cluster."""

from __future__ import annotations

from ..._core.data import Object, dig
from ..._core.names import OURS
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.ensure import ensure_applied, ensure_deleted
from ..._kube.kinds import CLUSTER_ROLE_BINDING
from ..._systems.vcluster.oidc import PREFIX
from ..input.tenant import Tenant

_RBAC = "rbac.authorization.k8s.io"
_ROLES = {"admin_groups": "cluster-admin", "viewer_groups": "view"}


def has_groups(spec: Object) -> bool:
    return any(map(spec.get, _ROLES))


def bound_groups(spec: Object) -> set[tuple[str, str]]:
    """Return each group with the role that it is bound to."""
    return {(role, group) for variable, role in _ROLES.items() for group in spec[variable]}


def admitted_groups(tenant: Tenant) -> set[str]:
    return {group for variable in (*_ROLES, "member_groups") for group in tenant.spec[variable]}


def revoke_groups(inside: Kube, run: Run, tenant: Tenant) -> None:
    """Take access from the groups that are no longer listed, and give none."""
    for variable in _ROLES:
        bound = dig(inside.get(CLUSTER_ROLE_BINDING, _binding_name(variable)), "subjects", [])
        kept = [group for group in _as_seen(tenant, variable) if _subject(group) in bound]
        if len(kept) < len(bound):
            _bind(inside, run, variable, kept)


def ensure_groups(inside: Kube | None, run: Run, tenant: Tenant) -> None:
    """Without a client, this plans for a cluster that does not exist yet."""
    for variable in _ROLES:
        _bind(inside, run, variable, _as_seen(tenant, variable))


def _as_seen(tenant: Tenant, variable: str) -> list[str]:
    """By the names that the API server gives them."""
    return [PREFIX + group if tenant.cluster.oidc else group for group in tenant.spec[variable]]


def _bind(inside: Kube | None, run: Run, variable: str, groups: list[str]) -> None:
    name = _binding_name(variable)
    binding = CLUSTER_ROLE_BINDING.new(
        name,
        metadata={"labels": OURS},
        roleRef={"apiGroup": _RBAC, "kind": "ClusterRole", "name": _ROLES[variable]},
        subjects=list(map(_subject, groups)),
    )
    if inside and groups:
        ensure_applied(inside, run, CLUSTER_ROLE_BINDING, binding)
    elif inside:
        ensure_deleted(inside, run, CLUSTER_ROLE_BINDING, inside.get(CLUSTER_ROLE_BINDING, name))
    elif groups:
        run.change(CLUSTER_ROLE_BINDING.subject(name), None, binding)


def _binding_name(variable: str) -> str:
    return f"gpufleet-{variable.replace('_', '-')}"


def _subject(group: str) -> Object:
    return {"apiGroup": _RBAC, "kind": "Group", "name": group}
