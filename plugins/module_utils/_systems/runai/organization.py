"""Internal: what one Run:ai cluster has: departments, projects, node pools and access rules. Each is read once."""

from __future__ import annotations

from dataclasses import dataclass

from ..._core.data import Object, dig
from ..._core.errors import Failure, suggestion
from .client import Client

RULES = "authorization/access-rules"
_ROLES, _ROLES_BEFORE_3 = "/api/v2/authorization/roles", "authorization/roles"


@dataclass(frozen=True)
class Scope:
    """What an access rule covers. The ID is empty for something that check mode has only planned."""

    type: str
    name: str
    id: str


class Organization:
    """A cache of one cluster's units and rules. Callers enter each change, even a planned one, for later steps."""

    def __init__(self, api: Client, cluster: str, uuid: str) -> None:
        self.api, self.cluster, self.uuid = api, cluster, uuid
        self._units: dict[str, dict[str, Object]] = {}
        self._rules: dict[Scope, list[Object]] = {}
        self._pools: dict[str, Object] = {}
        self._roles: list[Object] = []

    def units(self, kind: str) -> dict[str, Object]:
        """Return the departments or the projects, by name."""
        if kind not in self._units:
            self._units[kind] = self.read_units(kind)
        return self._units[kind]

    def read_units(self, kind: str, **filters: str) -> dict[str, Object]:
        found = self.api.pages(f"org-unit/{kind}s", f"{kind}s", clusterId=self.uuid, **filters)
        return {unit["name"]: unit for unit in found if dig(unit, "status.phase") != "Deleted"}

    def with_all_settings(self, kind: str, unit: Object) -> Object:
        """Complete a listed unit. The list of departments omits scheduling rules, node types and default pools."""
        return self.api.get(f"org-unit/{kind}s/{unit['id']}", dict) if kind == "department" and unit["id"] else unit

    def read_contents(self, project: Object) -> list[str]:
        """Name a project's workloads and data volumes, which are what Run:ai counts when it calls a project empty."""
        owner = str(project["id"])
        workloads = self.api.pages("workloads", "workloads", projectId=owner)
        volumes = self.api.pages("datavolumes", "datavolumes", {"requestType": "Originated"}, projectId=owner)
        return sorted(f"workload {each['name']}" for each in workloads) + sorted(
            f"data volume {each['name']}" for each in volumes
        )

    def require(self, kind: str, name: str) -> Object:
        units = self.units(kind)
        if name not in units:
            raise Failure(f"cluster {self.cluster} has no {kind} {name}", f"create it first. {suggestion(name, units)}")
        return units[name]

    def scope(self, kind: str, name: str = "") -> Scope:
        if kind == "cluster":
            return Scope(kind, self.cluster, self.uuid)
        return Scope(kind, name, str(self.require(kind, name)["id"]))

    def rules(self, scope: Scope) -> list[Object]:
        if scope not in self._rules:
            self._rules[scope] = self.read_rules(scope) if scope.id else []
        return self._rules[scope]

    def read_rules(self, scope: Scope) -> list[Object]:
        found = self.api.pages(RULES, "accessRules", scopeType=scope.type, scopeId=scope.id)
        return [rule for rule in found if not rule.get("deletedAt") and dig(rule, "status.phase") != "Deleting"]

    def node_pool(self, name: str) -> Object:
        return {"id": str(self._pool(name)["id"]), "name": name}

    def has_adjustable_weights(self, pool: str) -> bool | None:
        """Say whether weights can be chosen in a node pool. The answer is None if Run:ai does not tell."""
        adjustable: bool | None = dig(self._pool(pool), "schedulingCapabilities.adjustableWeights")
        return adjustable

    def _pool(self, name: str) -> Object:
        if not self._pools:
            pools = self.api.pages("node-pools", "nodepools", clusterId=self.uuid)
            self._pools = {pool["name"]: pool for pool in pools}
        if name not in self._pools:
            raise Failure(
                f"cluster {self.cluster} has no node pool {name}",
                f"connect the cluster and create the pool first. {suggestion(name, self._pools)}",
            )
        return self._pools[name]

    def role(self, name: str) -> Object:
        self._roles = self._roles or self._read_roles()
        roles = {role["name"]: role for role in self._roles if not role.get("deletedAt")}
        alike = [role for known, role in roles.items() if known.casefold() == name.casefold()]
        if name not in roles and len(alike) != 1:
            raise Failure(f"Run:ai has no role {name!r}.", suggestion(name, roles))
        return roles.get(name) or alike[0]

    def _read_roles(self) -> list[Object]:
        if self.api.first_served(_ROLES, _ROLES_BEFORE_3) == _ROLES:
            return self.api.pages(_ROLES, "roles")
        return self.api.get(_ROLES_BEFORE_3, list)


class PlannedOrganization(Organization):
    """Plans for a cluster that is not registered yet, in check mode. Roles and node pools are not checked."""

    def __init__(self, cluster: str) -> None:
        self.cluster, self.uuid = cluster, ""
        self._units = {"department": {"default": {"id": "", "name": "default"}}, "project": {}}
        self._rules = {}

    def _pool(self, name: str) -> Object:
        return {"id": ""}

    def role(self, name: str) -> Object:
        return {"id": name, "name": name}
