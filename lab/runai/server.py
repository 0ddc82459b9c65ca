"""One TLS port in front of every control plane, as their ingress controllers would be, and the faults met there."""

import asyncio
import secrets
import ssl
from http import HTTPStatus

from aiohttp import web
from aiohttp.typedefs import Handler

from .. import serving
from ..host import Host
from ..objects import Json
from .plane import INSTALLED, Fault, Plane
from .routes import PLANE, routes
from .store import Refusal

NO_REPLY = 0


class Server:
    def __init__(self, host: Host) -> None:
        self._host = host

    async def start(self) -> int:
        app = web.Application(middlewares=[_front])
        app.add_routes(routes)
        context = self._host.server.authority.server_context("ingress.local")
        context.sni_callback = _choose_certificate
        return await self._host.exits.enter_async_context(serving.https(app, "127.0.0.1", context))

    async def command(self, verb: str, domain: str, *arguments: Json) -> object:
        """What lab.runai_handle asks for. The answer is None if there is no control plane at that name."""
        if verb == "add":
            logins = {"admin@example.com": secrets.token_urlsafe()}, {"automation": secrets.token_urlsafe()}
            INSTALLED.planes[domain] = Plane(domain, self._host.server.authority.server_context(domain), True, *logins)
            return logins
        plane = INSTALLED.plane_at(domain)
        if not plane:
            return None
        if verb == "remove":
            del INSTALLED.planes[domain]
        elif verb == "inject":
            plane.faults.append(Fault(**arguments[0]))
        elif verb == "heal":
            plane.faults.clear()
        elif verb == "become":
            plane.version = arguments[0]["version"]
        elif verb == "disable":
            next(role for role in plane.store.roles if role["name"] == arguments[0]["role"])["effectiveEnabled"] = False
        elif verb == "fill":
            plane.store.fill_project(**arguments[0])
        elif verb == "connect":
            plane.store.item("clusters", arguments[0]["uuid"])["status"] = {"state": "Connected"}
        elif verb == "state":
            return {name: list(table.values()) for name, table in plane.store.tables.items()}
        elif verb == "secrets":
            return [*plane.tokens, *plane.bootstrap_tokens, *plane.store.client_secrets.values()]
        return plane.served


def _choose_certificate(connection: ssl.SSLSocket | ssl.SSLObject, name: str | None, _: object) -> None:
    if (plane := INSTALLED.plane_at(name)) and plane.context:
        connection.context = plane.context


@web.middleware
async def _front(request: web.Request, handler: Handler) -> web.StreamResponse:
    plane = INSTALLED.plane_at(request.url.host)
    if not plane:
        return _page(404)
    request[PLANE] = plane
    fault = plane.take_fault(request.method, request.path)
    response = await _answer(plane, request, handler, fault) if plane.available else _page(503)
    is_lost = fault in ("lose_reply", "hang")
    plane.served.append((request.method, request.path, NO_REPLY if is_lost else response.status))
    if fault == "hang":
        await asyncio.Event().wait()
    if is_lost and request.transport:
        request.transport.abort()
    return response


async def _answer(plane: Plane, request: web.Request, handler: Handler, fault: str | None) -> web.StreamResponse:
    if fault and fault.startswith("html"):
        return _page(int(fault.removeprefix("html").lstrip("_") or 502))
    if fault == "expire_tokens":
        plane.expire_tokens()
    try:
        if fault == "unavailable":
            raise Refusal(503, "Please try again in few minutes.")
        if not request.path.endswith("/token"):
            plane.authenticate(request.headers.get("Authorization", ""))
        if fault == "forbidden":
            raise Refusal(403, "You do not have sufficient permissions.")
        return web.Response(status=204) if fault == "ignore" else await handler(request)
    except Refusal as refusal:
        return web.json_response({"code": refusal.code, "message": str(refusal)}, status=refusal.code)
    except web.HTTPException as error:
        return _page(error.status)


def _page(status: int) -> web.Response:
    title = f"{status} {HTTPStatus(status).phrase}"
    text = f"<html>\n<head><title>{title}</title></head>\n<body><center><h1>{title}</h1></center></body>\n</html>\n"
    return web.Response(status=status, text=text, content_type="text/html")
