"""Internal: the groups that may administer or view a tenant's cluster."""

from __future__ import annotations

from ..._core.data import Object, dig
from ..._core.effects import REVOKES, Effect
from ..._core.errors import Failure, shown
from ..._core.input import names
from ..._core.names import OURS
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.ensure import ensure_applied, ensure_deleted
from ..._kube.kinds import CLUSTER_ROLE_BINDING
from ..._state.spec import TenantSpec
from ..._systems.vcluster.oidc import PREFIX
from ..checks import ACCESS
from ..input.tenant import Tenant
from ..job import Onboarding
from ..layer import Layer

_RBAC = "rbac.authorization.k8s.io"
_ROLES = {"admin_groups": "cluster-admin", "viewer_groups": "view"}
BINDINGS = {variable: f"gpufleet-{variable.replace('_', '-')}" for variable in _ROLES}


def _group(what: str, group: str) -> str:
    if not group.isprintable() or len(group) > 512:
        raise Failure(f"{what} has {group[:80]!r}", "a group's name is one line of at most 512 characters.")
    if group.startswith("system:") and not group.startswith("system:serviceaccounts:"):
        raise Failure(
            f"{what} has {shown(group)}, one of Kubernetes' own groups, which may include every pod of the tenant",
            "name a group of people, or system:serviceaccounts:NAMESPACE.",
        )
    return group


class Groups(Layer):
    # A group's name may hold spaces.
    variables = dict.fromkeys((*_ROLES, "member_groups"), names(_group, separators=r"[,\n]"))
    audit = ACCESS

    def needs_api(self, spec: TenantSpec) -> bool:
        return has_groups(spec)

    def ensure_inside(self, job: Onboarding, inside: Kube | None) -> None:
        for variable in _ROLES:
            _bind(inside, job.run, variable, _api_group_names(job.tenant, variable))


def has_groups(spec: TenantSpec) -> bool:
    return any(map(vars(spec).get, _ROLES))


def bound_groups(spec: TenantSpec) -> set[tuple[str, str]]:
    """Return each group with the role that it is bound to."""
    return {(role, group) for variable, role in _ROLES.items() for group in getattr(spec, variable)}


def admitted_groups(spec: TenantSpec) -> set[str]:
    return {group for variable in (*_ROLES, "member_groups") for group in getattr(spec, variable)}


def revoke_groups(inside: Kube, run: Run, tenant: Tenant) -> None:
    """Remove the groups that are no longer listed from their bindings, without adding any."""
    for variable in _ROLES:
        bound = dig(inside.get(CLUSTER_ROLE_BINDING, BINDINGS[variable]), "subjects", [])
        kept = [group for group in _api_group_names(tenant, variable) if _subject(group) in bound]
        if len(kept) < len(bound):
            _bind(inside, run, variable, kept)


def _api_group_names(tenant: Tenant, variable: str) -> list[str]:
    """Return the variable's groups as the API server names them, which is with a prefix under OIDC."""
    return [PREFIX + group if tenant.cluster.oidc else group for group in getattr(tenant.spec, variable)]


def _bind(inside: Kube | None, run: Run, variable: str, groups: list[str]) -> None:
    name = BINDINGS[variable]
    binding = CLUSTER_ROLE_BINDING.new(
        name,
        metadata={"labels": OURS},
        roleRef={"apiGroup": _RBAC, "kind": "ClusterRole", "name": _ROLES[variable]},
        subjects=list(map(_subject, groups)),
    )
    if inside and groups:
        with run.noting(lambda change: _revoked(variable, change.before, groups)):
            ensure_applied(inside, run, CLUSTER_ROLE_BINDING, binding)
    elif inside:
        live = inside.get(CLUSTER_ROLE_BINDING, name)
        with run.noting(lambda _change: _revoked(variable, live, [])):
            ensure_deleted(inside, run, CLUSTER_ROLE_BINDING, live)
    elif groups:
        run.change(CLUSTER_ROLE_BINDING.subject(name), None, binding)


def _revoked(variable: str, binding: Object | None, kept: list[str]) -> list[Effect]:
    lost = [each for each in dig(binding, "subjects", []) if each["kind"] != "Group" or each["name"] not in kept]
    return [Effect(REVOKES, f"role {_ROLES[variable]} of {each['kind'].lower()} {each['name']}") for each in lost]


def _subject(group: str) -> Object:
    return {"apiGroup": _RBAC, "kind": "Group", "name": group}
