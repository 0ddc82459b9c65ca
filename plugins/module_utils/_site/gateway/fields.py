"""Internal: readers that the gateway's variables and its routes share."""

from __future__ import annotations

from ..._core import input as read
from ..._core.errors import Failure
from ..._core.names import check_dns_name


def host_name(what: str, value: object) -> str:
    return check_dns_name(what, read.text(what, value).lower().removesuffix("."))


def port(what: str, value: object) -> int:
    if not 0 < (number := read.whole_number(what, value)) < 2**16:
        raise Failure(f"{what} is {number}", "write a port from 1 to 65535.")
    return number
