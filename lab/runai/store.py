"""What a control plane's database holds, and the rules by which its API changes that."""

import itertools
import re
import secrets
import uuid
from typing import Any

from ..objects import Json, dig, now

TENANT_ID = 1001
ROLES = (
    "System administrator",
    "Department administrator",
    "Editor",
    "Research manager",
    "L1 researcher",
    "L2 researcher",
    "ML engineer",
    "Viewer",
    "AI practitioner",
    "Project administrator",
)
SUBJECT_TYPES = ("user", "app", "service-account", "group")
UPDATABLE = {"description": "", "defaultNodePools": None, "schedulingRules": None, "nodeTypes": None}
CONTENTS = ("workloads", "datavolumes")
CAPABILITIES = "schedulingCapabilities"
LEAST_WEIGHT = 0.01
UNNAMED_POOLS_WEIGHT = 2


class Refusal(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Store:
    def __init__(self) -> None:
        self.tables: dict[str, dict[str, Json]] = {
            name: {} for name in ("clusters", "departments", "projects", "nodepools", "accessRules", *CONTENTS)
        }
        self.roles = [{"id": number, "name": name, "effectiveEnabled": True} for number, name in enumerate(ROLES, 1)]
        self.client_secrets: dict[str, str] = {}
        self._ids = itertools.count(100)

    def item(self, table: str, identifier: object, code: int = 404) -> Json:
        if str(identifier) not in self.tables[table]:
            raise Refusal(code, f"Resource {identifier} not found in {table}.")
        return self.tables[table][str(identifier)]

    def create_cluster(self, body: Json) -> Json:
        """Two clusters may have one name, since the API lists no conflict."""
        check_fields(body, {"name": str}, ("domain", "version"))
        identifier = str(uuid.uuid4())
        cluster = {"domain": None, "version": None, **body, "uuid": identifier, "tenantId": TENANT_ID}
        cluster |= {"createdAt": now(), "lastLiveness": None, "deleteRequestedAt": None}
        self.tables["clusters"][identifier] = cluster | {"status": {"state": "WaitingToConnect"}}
        pool = self._add_node_pool({"name": "default", "clusterId": identifier})
        resources = [{"nodePool": {"id": pool["id"]}, "gpu": {"deserved": -1, "limit": -1}}]
        self.create_unit("departments", {"name": "default", "clusterId": identifier, "resources": resources})
        return self.item("clusters", identifier)

    def issue_client_secret(self, identifier: str) -> str:
        """Upstream does not say whether a repeat replaces the secret. Here it does, which is the worse case."""
        self.client_secrets[self.item("clusters", identifier)["uuid"]] = secrets.token_urlsafe(24)
        return self.client_secrets[identifier]

    def delete_cluster(self, identifier: str) -> None:
        del self.tables["clusters"][self.item("clusters", identifier)["uuid"]]
        self.client_secrets.pop(identifier, None)
        for table in self.tables.keys() - CONTENTS:
            self._drop(table, clusterId=identifier)
        self._drop("accessRules", scopeId=identifier)

    def create_node_pool(self, body: Json) -> Json:
        check_fields(body, dict.fromkeys(("name", "clusterId", "labelKey", "labelValue"), str), (CAPABILITIES,))
        self._check_name("nodepools", body)
        return self._add_node_pool(body)

    def fill_project(self, table: str, project: str, name: str) -> None:
        """Add a workload or a data volume to a project, as one of its researchers would."""
        [unit] = self._matching("projects", name=project)
        self._add(table, {"name": name, "projectId": unit["id"], "clusterId": unit["clusterId"]})

    def contents(self, project: str) -> list[str]:
        return [item["name"] for table in CONTENTS for item in self._matching(table, projectId=project)]

    def create_unit(self, table: str, body: Json) -> Json:
        required: dict[str, type] = {"name": str, "clusterId": str}
        optional = ["resources", *UPDATABLE]
        if table == "projects":
            required["resources"] = list
            optional += ["parentId", "requestedNamespace", "enforceRunaiScheduler"]
        check_fields(body, required, optional)
        self._check_name(table, body)
        if not re.search("[a-z]", body["name"]):
            raise Refusal(400, "Bad request - the name has no letter.")
        unit = (
            UPDATABLE | body | {"resources": self._in_every_pool(table, body["clusterId"], body.get("resources", []))}
        )
        if table == "projects":
            parent = self._department(body["clusterId"], body.get("parentId"))
            namespace = body.get("requestedNamespace") or f"runai-{body['name']}"
            unit |= {"parentId": parent["id"], "parent": {"id": parent["id"], "name": parent["name"]}}
            unit = {"enforceRunaiScheduler": True, **unit, "status": {"phase": "Ready", "namespace": namespace}}
        return self._add(table, unit)

    def replace_unit(self, table: str, identifier: str, body: Json) -> Json:
        unit = self.item(table, identifier)
        defaults = UPDATABLE | ({"enforceRunaiScheduler": True} if table == "projects" else {})
        check_fields(body, {"resources": list}, list(defaults))
        unit |= defaults | body | {"resources": self._in_every_pool(table, unit["clusterId"], body["resources"])}
        return unit

    def set_resources(self, table: str, identifier: str, entries: object, *, partly: bool) -> list[Json]:
        unit = self.item(table, identifier)
        if not isinstance(entries, list):
            raise Refusal(400, "Bad request - the body must be an array.")
        held = {each["nodePool"]["id"]: each for each in unit["resources"]} if partly else {}
        held |= {dig(entry, "nodePool.id"): entry for entry in entries}
        unit["resources"] = self._resources(unit["clusterId"], list(held.values()))
        return list(unit["resources"])

    def delete_unit(self, table: str, identifier: str, *, cascade: bool = False) -> None:
        """Delete a department or a project. Without the cascade, a project's contents stay behind as orphans."""
        self.item(table, identifier)
        if any(project["parentId"] == identifier for project in self.tables["projects"].values()):
            raise Refusal(400, "Bad request - the department has projects.")
        del self.tables[table][identifier]
        for contents in CONTENTS if cascade else ():
            self._drop(contents, projectId=identifier)
        self._drop("accessRules", scopeId=identifier)

    def create_rule(self, body: Json) -> Json:
        """The API lists no conflict here either."""
        texts: dict[str, type] = dict.fromkeys(("subjectId", "subjectType", "scopeId", "scopeType"), str)
        check_fields(body, {**texts, "roleId": int}, ("clusterId",))
        roles = {role["id"]: role["name"] for role in self.roles}
        if body["subjectType"] not in SUBJECT_TYPES or body["roleId"] not in roles:
            raise Refusal(400, "Bad request - unknown subjectType or roleId.")
        if not self.roles[body["roleId"] - 1]["effectiveEnabled"]:
            raise Refusal(400, "Bad request - the role is disabled.")
        if body["scopeType"] in ("cluster", "department", "project"):
            scope = self.item(f"{body['scopeType']}s", body["scopeId"])["name"]
        elif body["scopeType"] in ("system", "tenant"):
            scope = body["scopeType"]
        else:
            raise Refusal(400, "Bad request - unknown scopeType.")
        rule = self._add("accessRules", body | {"roleName": roles[body["roleId"]], "scopeName": scope})
        rule["id"] = int(rule["id"])
        return rule

    def _add(self, table: str, item: Json) -> Json:
        identifier = str(next(self._ids))
        self.tables[table][identifier] = item | {"id": identifier, "createdAt": now()}
        return self.tables[table][identifier]

    def _add_node_pool(self, body: Json) -> Json:
        return self._add("nodepools", {CAPABILITIES: {"adjustableWeights": False}} | body)

    def _matching(self, table: str, **fields: object) -> list[Json]:
        return [item for item in self.tables[table].values() if fields.items() <= item.items()]

    def _drop(self, table: str, **fields: object) -> None:
        for item in self._matching(table, **fields):
            del self.tables[table][str(item["id"])]

    def _check_name(self, table: str, body: Json) -> None:
        self.item("clusters", body["clusterId"], 400)
        if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", body["name"]):
            raise Refusal(400, "Bad request - the name is not a Kubernetes name.")
        if self._matching(table, name=body["name"], clusterId=body["clusterId"]):
            raise Refusal(409, f"{body['name']} already exists.")

    def _department(self, cluster: str, identifier: object) -> Json:
        wanted = {"name": "default"} if identifier is None else {"id": identifier}
        for department in self._matching("departments", clusterId=cluster, **wanted):
            return department
        raise Refusal(400, "Bad request - the cluster has no such department.")

    def _in_every_pool(self, table: str, cluster: str, entries: list[Json]) -> list[Json]:
        """A pool that a request leaves out gets no guarantee, and the highest limit of those that it names."""
        named = self._resources(cluster, entries)
        limits = [each["gpu"]["limit"] for each in named if each["gpu"]["limit"] not in (None, -1)]
        others = []
        for pool in self._matching("nodepools", clusterId=cluster):
            if all(each["nodePool"]["id"] != pool["id"] for each in named):
                is_weighed = table == "projects" and pool[CAPABILITIES]["adjustableWeights"]
                gpu = {"limit": max(limits, default=None), "overQuotaWeight": UNNAMED_POOLS_WEIGHT if is_weighed else 0}
                others.append({"nodePool": {"id": pool["id"]}, "gpu": gpu})
        return named + self._resources(cluster, others)

    def _resources(self, cluster: str, entries: list[Json]) -> list[Json]:
        resources = []
        for entry in entries:
            check_fields(entry, {"nodePool": dict}, ("gpu", "cpu", "memory", "rank"))
            check_fields(dig(entry, "gpu", {}), {}, ("deserved", "limit", "overQuotaWeight"))
            pools = self._matching("nodepools", clusterId=cluster, id=entry["nodePool"].get("id"))
            gpu = {"deserved": 0, "limit": None, "overQuotaWeight": None} | dig(entry, "gpu", {})
            if not pools or not all(isinstance(number, int | float | None) for number in gpu.values()):
                raise Refusal(400, "Bad request - unknown node pool, or a quota that is not a number.")
            if gpu["limit"] not in (None, -1) and gpu["limit"] < gpu["deserved"]:
                raise Refusal(400, "Bad request - the limit is below the quota.")
            if not pools[0][CAPABILITIES]["adjustableWeights"]:
                derived = gpu["deserved"] or LEAST_WEIGHT
                if gpu["overQuotaWeight"] not in (None, gpu["deserved"], derived):
                    raise Refusal(400, "Bad request - weights are not adjustable, so each must equal its quota.")
                gpu["overQuotaWeight"] = derived
            pool = {"id": pools[0]["id"], "name": pools[0]["name"]}
            resources.append({"rank": "MediumLow"} | entry | {"nodePool": pool, "gpu": gpu})
        return resources


def check_fields(body: Any, required: dict[str, type], optional: tuple[str, ...] | list[str]) -> None:
    """Stricter than upstream may be, to catch a field that its API does not have."""
    if not isinstance(body, dict):
        raise Refusal(400, "Bad request - the body must be an object.")
    for name, kind in required.items():
        if not isinstance(body.get(name), kind) or body[name] == "":
            raise Refusal(400, f"Bad request - Resource should have a {name} of type {kind.__name__}.")
    for name in body.keys() - {*required, *optional}:
        raise Refusal(400, f"Bad request - unknown field {name}.")
