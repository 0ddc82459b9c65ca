"""Internal: a region's routes, each from a host and path to a Service, for some groups."""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import quote

from ..._core import input as read
from ..._core.errors import Failure
from ..._core.input import dns_label, optional, record
from .fields import host_name, port

MOST_ROUTES = 200
# nginx reads no word above 4096 bytes.
_LONGEST_QUERY = 2000
_SEGMENT = r"[A-Za-z0-9_~-][A-Za-z0-9._~-]*|\.[A-Za-z0-9_~-][A-Za-z0-9._~-]*"
_RESERVED_HEADER = re.compile(
    r"cookie2?|host|connection|upgrade|keep-alive|te|trailer|expect|transfer-encoding|content-length|forwarded"
    r"|x-real-ip|(x-auth-request|x-forwarded|x-remote|remote|impersonate|proxy|x-original)(-.*)?"
)


@dataclass(frozen=True)
class Route:
    host: str
    path: str
    """The path without a final slash, so the root is empty."""
    namespace: str
    service: str
    port: int
    groups: list[str]
    headers: list[str]

    @property
    def address(self) -> str:
        return f"{self.host}{self.path}/"

    @property
    def encoded_groups(self) -> str:
        return ",".join(quote(group, safe="") for group in self.groups)


def read_routes(what: str, value: object) -> list[Route]:
    given = read.list_of(lambda what, value: value)(what, value)
    if len(given) > MOST_ROUTES:
        raise Failure(f"{what} has {len(given)} entries, and the limit is {MOST_ROUTES}", "add another region.")
    routes: dict[str, Route] = {}
    for index, fields in enumerate(read.list_of(_FIELDS)(what, given)):
        route = Route(**fields)
        # To oauth2-proxy, no group means everyone.
        if not route.groups:
            raise Failure(f"{what}[{index}].groups is empty", f"name the groups that may use {route.address}.")
        if len(route.encoded_groups) > _LONGEST_QUERY:
            raise Failure(f"{what}[{index}].groups is over {_LONGEST_QUERY} characters in a URL", "use fewer groups.")
        if routes.setdefault(route.address.lower(), route) is not route:
            raise Failure(f"{what} has {route.address} twice", "keep one.")
    return list(routes.values())


def _path(what: str, value: object) -> str:
    path = read.text(what, value).rstrip("/")
    if len(path) > 200 or not re.fullmatch(f"(/({_SEGMENT}))*", path):
        raise Failure(f"{what} is {path[:80]!r}", "write it like /team/app, in up to 200 letters, digits and . _ ~ -")
    return path


def _group(what: str, group: str) -> str:
    if "," in group or not group.isprintable():
        raise Failure(f"{what} has {group[:80]!r}", "a group's name cannot hold a comma or a control character.")
    return group


def _header(what: str, header: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9-]{0,63}", header):
        raise Failure(f"{what} has {header[:80]!r}", "write a header's name in letters, digits and hyphens.")
    if _RESERVED_HEADER.fullmatch(header.lower()):
        raise Failure(f"{what} has {header}, which an app must not take from a visitor", "remove it.")
    return header.title()


_FIELDS = record(
    {
        "host": host_name,
        "path": optional(_path),
        "namespace": dns_label,
        "service": dns_label,
        "port": optional(port, 80),
        "groups": read.names(_group, separators=","),
        "headers": optional(read.names(_header), []),
    },
    required=("host", "namespace", "service", "groups"),
    complete=True,
)
