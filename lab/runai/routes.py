"""The routes of the control plane's REST API."""

import asyncio
import operator
import re
from collections.abc import Callable
from typing import Any

from aiohttp import web

from ..objects import Json, now
from .plane import TOKEN_SECONDS, Plane
from .store import Refusal, Store, check_fields

PLANE = web.RequestKey("plane", Plane)
DELETION_SECONDS = 0.2
CLUSTER = "/api/v1/clusters/{id}"
UNITS = "/api/v1/org-unit/{table:departments|projects}"
RULES = "/api/v1/authorization/access-rules"
FILTERS = {
    "departments": ("name", "clusterId"),
    "projects": ("name", "clusterId", "parentId"),
    "nodepools": ("name", "clusterId"),
    "accessRules": ("subjectId", "subjectType", "roleId", "scopeId", "scopeType"),
    "roles": ("name",),
    "workloads": ("name", "clusterId", "projectId"),
    "datavolumes": ("name", "clusterId", "projectId"),
}
NOT_IN_THE_LIST_OF_DEPARTMENTS = ("schedulingRules", "nodeTypes", "defaultNodePools")
OPERATORS: dict[str, Callable[[str, str], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "=@": operator.contains,
    "!@": lambda value, part: part not in value,
    "=^": str.startswith,
    "=$": str.endswith,
}

routes = web.RouteTableDef()


@routes.post("/api/v1/token")
async def token(request: web.Request) -> web.Response:
    body = await _body(request)
    check_fields(body, {"grantType": str}, ("username", "password", "clientID", "clientSecret"))
    name, secret = ("username", "password") if body["grantType"] == "password" else ("clientID", "clientSecret")
    issued = request[PLANE].issue_token(body["grantType"], body.get(name), body.get(secret))
    others = {"idToken": f"id.{issued[::-1]}", "refreshToken": f"refresh.{issued[::-1]}"}
    return web.json_response({"accessToken": issued, **others, "expiresIn": TOKEN_SECONDS})


@routes.post("/api/v2/token")
async def oauth_token(request: web.Request) -> web.Response:
    form = await request.post()
    name, secret = ("username", "password") if form.get("grant_type") == "password" else ("client_id", "client_secret")
    issued = request[PLANE].issue_token(form.get("grant_type"), form.get(name), form.get(secret))
    return web.json_response({"access_token": issued, "token_type": "Bearer", "expires_in": TOKEN_SECONDS})


@routes.get("/api/v1/clusters")
async def list_clusters(request: web.Request) -> web.Response:
    every = request.query.get("includeRequestedForDelete") == "true"
    clusters = [each for each in _store(request).tables["clusters"].values() if every or not each["deleteRequestedAt"]]
    if request.query.get("verbosity") == "metadata":
        clusters = [each | {"status": None} for each in clusters]
    return web.json_response(clusters)


@routes.post("/api/v1/clusters")
async def create_cluster(request: web.Request) -> web.Response:
    return web.json_response(_store(request).create_cluster(await _body(request)), status=201)


@routes.get(CLUSTER)
async def get_cluster(request: web.Request) -> web.Response:
    return web.json_response(_item(request, "clusters"))


@routes.put(CLUSTER)
async def rename_cluster(request: web.Request) -> web.Response:
    body = await _body(request)
    check_fields(body, {"name": str}, ())
    _item(request, "clusters").update(body)
    return web.Response(status=204)


@routes.delete(CLUSTER)
async def delete_cluster(request: web.Request) -> web.Response:
    """A graceful deletion is the cluster's own work, so one that is not connected stays."""
    cluster = _item(request, "clusters")
    force = request.query.get("force") == "true"
    cluster["deleteRequestedAt"] = now()
    if force or cluster["status"]["state"] == "Connected":
        _store(request).delete_cluster(cluster["uuid"])
    accepted = web.json_response({"code": 202, "message": "Request has been accepted."}, status=202)
    return web.Response(status=204) if force else accepted


@routes.get(f"{CLUSTER}/cluster-install-info")
async def install_info(request: web.Request) -> web.Response:
    if not request.query.get("version"):
        raise Refusal(400, "Bad request - version is required.")
    uid, plane = request.match_info["id"], request[PLANE]
    if plane.is_version_3:
        key, secret = "bootstrapToken", plane.issue_bootstrap_token(uid)
    else:
        key, secret = "clientSecret", plane.store.issue_client_secret(uid)
    values = f"controlPlane.url={plane.domain},controlPlane.{key}={secret},cluster.uid={uid}"
    return web.json_response(
        {
            key: secret,
            "installationStr": f"helm upgrade -i runai-cluster runai/runai-cluster -n runai --set {values}",
            "repositoryName": "runai",
            "chartRepoURL": "https://charts.example.com/runai",
        }
    )


@routes.get(UNITS)
@routes.get("/api/v1/{table:workloads|datavolumes}")
async def list_items(request: web.Request) -> web.Response:
    table = request.match_info["table"]
    if table == "datavolumes" and "requestType" not in request.query:
        raise Refusal(400, "Bad request - requestType is required.")
    page, end, total = _page(request, table)
    if table == "departments":
        page = [{key: each[key] for key in each if key not in NOT_IN_THE_LIST_OF_DEPARTMENTS} for each in page]
    return web.json_response({table: page} | ({"next": end} if end < total else {}))


@routes.post(UNITS)
async def create_unit(request: web.Request) -> web.Response:
    return web.json_response(_store(request).create_unit(request.match_info["table"], await _body(request)), status=201)


@routes.get(UNITS + "/{id}")
async def get_unit(request: web.Request) -> web.Response:
    return web.json_response(_item(request, request.match_info["table"]))


@routes.put(UNITS + "/{id}")
async def replace_unit(request: web.Request) -> web.Response:
    table, identifier = request.match_info["table"], request.match_info["id"]
    return web.json_response(_store(request).replace_unit(table, identifier, await _body(request)))


@routes.put(UNITS + "/{id}/resources")
@routes.patch(UNITS + "/{id}/resources")
async def set_resources(request: web.Request) -> web.Response:
    table, identifier, partly = request.match_info["table"], request.match_info["id"], request.method == "PATCH"
    return web.json_response(_store(request).set_resources(table, identifier, await _body(request), partly=partly))


@routes.delete(UNITS + "/{id}")
async def delete_unit(request: web.Request) -> web.Response:
    table, store = request.match_info["table"], _store(request)
    unit = _item(request, table)
    mode = request.query.get("deleteType")
    if mode not in (None, "IfEmpty", "Cascade", "Orphan"):
        raise Refusal(400, "Bad request - unknown deleteType.")
    # These two refusals are bare strings upstream too.
    if table == "projects" and unit["status"]["phase"] == "Deleting":
        return web.json_response("The project is being deleted already.", status=400)
    if mode == "IfEmpty" and (contents := store.contents(unit["id"])):
        return web.json_response(f"The project still has {', '.join(contents)}.", status=400)
    if table == "departments" or mode in (None, "IfEmpty"):
        store.delete_unit(table, unit["id"])
        return web.Response(status=204)

    def finish() -> None:
        if unit["id"] in store.tables[table]:
            store.delete_unit(table, unit["id"], cascade=mode == "Cascade")

    unit["status"]["phase"] = "Deleting"
    asyncio.get_running_loop().call_later(DELETION_SECONDS, finish)
    return web.Response(status=202)


@routes.get("/api/v1/node-pools")
async def list_node_pools(request: web.Request) -> web.Response:
    return web.json_response({"nodepools": _page(request, "nodepools")[0]})


@routes.post("/api/v1/node-pools")
async def create_node_pool(request: web.Request) -> web.Response:
    return web.json_response(_store(request).create_node_pool(await _body(request)), status=201)


@routes.get(RULES)
async def list_rules(request: web.Request) -> web.Response:
    """The total counts only this page, as upstream's does."""
    page = _page(request, "accessRules")[0]
    return web.json_response({"accessRules": page, "totalRecords": len(page), "displayRecords": len(page)})


@routes.post(RULES)
async def create_rule(request: web.Request) -> web.Response:
    return web.json_response(_store(request).create_rule(await _body(request)), status=201)


@routes.get(RULES + "/{id}")
async def get_rule(request: web.Request) -> web.Response:
    return web.json_response(_item(request, "accessRules"))


@routes.delete(RULES + "/{id}")
async def delete_rule(request: web.Request) -> web.Response:
    del _store(request).tables["accessRules"][str(_item(request, "accessRules")["id"])]
    return web.Response(status=204)


@routes.get("/api/v1/authorization/roles")
async def list_roles(request: web.Request) -> web.Response:
    if request[PLANE].is_version_3:
        raise web.HTTPNotFound
    return web.json_response([{"id": role["id"], "name": role["name"]} for role in _store(request).roles])


@routes.get("/api/v2/authorization/roles")
async def list_roles_in_pages(request: web.Request) -> web.Response:
    """Version 2 lacks this route here, which is the worse case."""
    if not request[PLANE].is_version_3:
        raise web.HTTPNotFound
    page, end, total = _page(request, "roles", _store(request).roles)
    return web.json_response({"roles": page} | ({"next": end} if end < total else {}))


def _store(request: web.Request) -> Store:
    return request[PLANE].store


def _item(request: web.Request, table: str) -> Json:
    return _store(request).item(table, request.match_info["id"])


async def _body(request: web.Request) -> Any:
    try:
        return await request.json()
    except ValueError:
        raise Refusal(400, "Bad request - the body is not JSON.") from None


def _page(request: web.Request, table: str, items: list[Json] | None = None) -> tuple[list[Json], int, int]:
    """The items, the offset that follows them, and how many match in all."""
    items = items or list(_store(request).tables[table].values())
    for term in filter(None, request.query.get("filterBy", "").split(",")):
        found = re.fullmatch(rf"({'|'.join(FILTERS[table])})({'|'.join(map(re.escape, OPERATORS))})(.+)", term)
        if not found:
            raise Refusal(400, f"Bad request - invalid filter {term}.")
        items = [item for item in items if OPERATORS[found[2]](str(item[found[1]]), found[3])]
    offset, limit = request.query.get("offset", "0"), request.query.get("limit", "50")
    if not (offset.isdecimal() and limit.isdecimal() and 1 <= int(limit) <= 500):
        raise Refusal(400, "Bad request - limit must be from 1 to 500, and offset 0 or more.")
    page = items[int(offset) : int(offset) + int(limit)]
    return page, int(offset) + len(page), len(items)
