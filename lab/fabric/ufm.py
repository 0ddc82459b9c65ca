"""A stand-in for UFM's REST API. Like UFM, it reads its files when it starts, and writes OpenSM's partitions."""

import asyncio
import base64
import configparser
import json
import re
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aiohttp import web

from ..objects import Json
from .topology import Adapter

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


@dataclass
class Partition:
    ip_over_ib: bool = True
    members: dict[str, Json] = field(default_factory=dict)
    qos: Json = field(default_factory=lambda: {"mtu_limit": 2, "rate_limit": 2.5, "service_level": 0})


class Ufm:
    def __init__(self, folder: Path, adapters: list[Adapter], reload: Callable[[], None]) -> None:
        self._folder, self._adapters, self._reload = folder, adapters, reload
        self._partitions: dict[int, Partition] = {}
        self._default = "full"
        self._options: dict[str, str] = {}
        self._faults_served = 0
        self.login = {"username": "lab-operator", "password": secrets.token_hex(12), "token": secrets.token_hex(15)}
        self.running = False

    def load(self) -> None:
        gv = configparser.ConfigParser(strict=False, interpolation=None, inline_comment_prefixes=["#"])
        gv.read(self._folder / "conf/gv.cfg", encoding="utf-8-sig")
        self._default = gv.get("MngNetwork", "default_membership", fallback="full")
        path = self._folder / "conf/opensm/opensm.conf"
        if int(seed := gv.get("SubnetManager", "global_m_key_seed", fallback="0"), 0):
            path.write_text(re.sub(r"(?m)^m_key[ \t].*", f"m_key {seed}", path.read_text()))
        self._options = dict(re.findall(r"(?m)^[ \t]*(\w+)[ \t]+([^\s#]+)", path.read_text()))
        self._publish()

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._front], client_max_size=2**24)
        routes: list[tuple[str, str, Handler]] = [
            ("GET", "app/smconf", self._smconf),
            ("GET", "resources/ports", self._ports),
            ("GET", "resources/vports", self._vports),
            ("GET", "resources/pkeys", self._list),
            ("POST", "resources/pkeys/", self._add),
            ("PUT", "resources/pkeys/", self._add),
            ("PUT", "resources/pkeys/qos_conf", self._set_qos),
            ("GET", "resources/pkeys/{pkey}", self._get),
            ("DELETE", "resources/pkeys/{pkey}", self._remove),
            ("DELETE", "resources/pkeys/{pkey}/guids/{guids}", self._remove),
            ("POST", "actions/remove_guids_from_pkey", self._remove),
        ]
        app.add_routes(web.route(method, "/{prefix:ufmRest(V3)?}/" + path, handler) for method, path, handler in routes)
        return app

    @property
    def _steering(self) -> Json:
        return dict(json.loads((self._folder / "steering.json").read_text()))

    @web.middleware
    async def _front(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        with (self._folder / "requests.log").open("a") as log:
            print(json.dumps([request.method, request.path_qs, json.loads(await request.text() or "null")]), file=log)
        steering = self._steering
        self._faults_served = self._faults_served + 1 if steering.get("fail_every") else 0
        faulty = steering.get("fail_every") and self._faults_served % steering["fail_every"] == 0
        if not self.running or faulty or re.search(steering.get("fail", "^$"), f"{request.method} {request.path}"):
            return web.Response(status=503, text="<html>Service Unavailable</html>")
        if not self._is_logged_in(request):
            return web.Response(status=401, text="<html>Unauthorized</html>")
        if request.path.endswith("remove_guids_from_pkey") and steering.get("no_deprecated_calls"):
            raise web.HTTPNotFound
        try:
            return await handler(request)
        except (KeyError, TypeError, ValueError) as error:
            return web.Response(status=400, text=f"Bad request: {error!r}")

    def _is_logged_in(self, request: web.Request) -> bool:
        given = request.headers.get("Authorization")
        if request.path.startswith("/ufmRestV3/"):
            return given == f"Basic {self.login['token']}"
        basic = base64.b64encode(f"{self.login['username']}:{self.login['password']}".encode()).decode()
        return given == f"Basic {basic}" if given else bool(request.get_extra_info("peercert"))

    async def _smconf(self, request: web.Request) -> web.Response:
        stock = {"m_key": "0", "sm_key": "1", "sa_key": "1"}
        keys = {name: hex(int(self._options.get(name, value), 0)) for name, value in stock.items()}
        switches = {name: self._options.get(name) == "TRUE" for name in ("m_key_per_port", "no_partition_enforcement")}
        return web.json_response(keys | switches)

    async def _ports(self, request: web.Request) -> web.Response:
        return web.json_response(
            [
                {
                    "guid": f"{guid:016x}",
                    "name": f"{guid:016x}_1",
                    "systemID": f"{guid - 1:016x}",
                    "system_name": host,
                    "dname": f"HCA-{int(device[-1]) + 1}/1",
                    "logical_state": "Active",
                }
                for host, device, guid in self._adapters
                if host not in self._steering.get("hidden_hosts", [])
            ]
        )

    async def _vports(self, request: web.Request) -> web.Response:
        return web.json_response([])

    async def _list(self, request: web.Request) -> web.Response:
        pkeys = [0x7FFF, *self._partitions]
        flags = [flag for flag in ("guids_data", "qos_conf") if request.query.get(flag) == "true"]
        if not flags:
            return web.json_response([hex(pkey) for pkey in pkeys])
        return web.json_response({hex(pkey): self._describe(pkey, flags[-1:]) for pkey in pkeys})

    async def _get(self, request: web.Request) -> web.Response:
        pkey = int(request.match_info["pkey"], 16)
        if pkey != 0x7FFF and pkey not in self._partitions:
            return web.json_response({}, status=self._steering.get("missing_status", 200))
        return web.json_response(
            self._describe(pkey, [flag for flag in request.query if request.query[flag] == "true"])
        )

    def _describe(self, pkey: int, flags: list[str]) -> Json:
        partition = self._partitions.get(pkey, Partition())
        name = "management" if pkey == 0x7FFF else f"api_pkey_{pkey:#x}"
        reply: Json = {"partition": name, "ip_over_ib": partition.ip_over_ib}
        if "guids_data" in flags:
            reply["guids"] = [{"guid": guid, **member} for guid, member in partition.members.items()]
            if pkey == 0x7FFF and not self._steering.get("before_6_19"):
                reply["membership"] = self._default
        return reply | ({"qos_conf": partition.qos} if "qos_conf" in flags else {})

    async def _add(self, request: web.Request) -> web.Response:
        body = await request.json()
        pkey, guids, replace = _pkey(body["pkey"]), _guids(body["guids"]), request.method == "PUT"
        if replace and pkey not in self._partitions:
            raise web.HTTPNotFound
        # Only PUT reads a membership for each GUID.
        memberships = (replace and body.get("memberships")) or [body.get("membership", "full")] * len(guids)
        index0 = body.get("index0", False)
        members = {g: {"index0": index0, "membership": m} for g, m in zip(guids, memberships, strict=True)}

        def add() -> None:
            partition = self._partitions.setdefault(pkey, Partition())
            partition.members = members if replace else members | partition.members
            partition.ip_over_ib = body.get("ip_over_ib", True)

        return self._accept(add, "add")

    async def _remove(self, request: web.Request) -> web.Response:
        path = request.match_info
        body = {"pkey": path["pkey"]} if path.get("pkey") else await request.json()
        pkey, named = _pkey(body["pkey"]), path["guids"].split(",") if "guids" in path else body.get("guids")
        guids = set(_guids(named)) if named else None
        partition = self._partitions.get(pkey)
        if not partition:
            raise web.HTTPNotFound

        def remove() -> None:
            partition.members = {g: member for g, member in partition.members.items() if guids and g not in guids}

        return self._accept(remove, "remove")

    async def _set_qos(self, request: web.Request) -> web.Response:
        body = await request.json()
        pkey, qos = _pkey(body["pkey"]), {name: body[name] for name in ("mtu_limit", "rate_limit", "service_level")}
        return self._accept(lambda: self._partitions[pkey].qos.update(qos), "add")

    def _accept(self, change: Callable[[], None], kind: str) -> web.Response:
        def apply() -> None:
            change()
            self._partitions = {pkey: partition for pkey, partition in self._partitions.items() if partition.members}
            self._publish()

        if delay := self._steering.get(f"{kind}_seconds"):
            asyncio.get_running_loop().call_later(delay, apply)
        elif not self._steering.get("lose_writes"):
            apply()
        return web.Response(status=self._steering.get("write_status", 200), text="done")

    def _publish(self) -> None:
        rules = [f"management=0x7fff, ipoib : ALL={self._default}, SELF=full ;"]
        for pkey, partition in self._partitions.items():
            for guid, member in partition.members.items():
                flags = ", ipoib" * partition.ip_over_ib + ", indx0" * member["index0"]
                rules.append(f"api_pkey_{pkey:#x}={pkey:#x}{flags} : 0x{guid}={member['membership']} ;")
        draft = self._folder / "conf/opensm/partitions.draft"
        draft.write_text("\n".join(rules) + "\n")
        draft.rename(draft.with_suffix(".conf"))
        self._reload()


def _pkey(text: str) -> int:
    if not re.fullmatch(r"0x[0-9a-fA-F]{1,4}", text) or not 0 < int(text, 16) < 0x7FFF:
        raise ValueError(text)
    return int(text, 16)


def _guids(guids: Any) -> list[str]:
    if not guids or not all(re.fullmatch(r"[0-9a-f]{16}", guid) for guid in guids):
        raise ValueError(guids)
    return list(guids)
