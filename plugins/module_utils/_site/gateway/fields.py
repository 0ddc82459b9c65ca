"""Internal: readers that the gateway's variables and its routes share."""

from __future__ import annotations

from collections.abc import Mapping

from ..._core import input as read
from ..._core.data import Object
from ..._core.errors import Failure, suggestion
from ..._core.names import check_dns_name


def host_name(what: str, value: object) -> str:
    return check_dns_name(what, read.text(what, value).lower().removesuffix("."))


def port(what: str, value: object) -> int:
    if not 0 < (number := read.whole_number(what, value)) < 2**16:
        raise Failure(f"{what} is {number}", "write a port from 1 to 65535.")
    return number


def record(readers: Mapping[str, read.Reader], required: tuple[str, ...] = ()) -> read.Reader:
    """A mapping with a reader for each key."""

    def check(what: str, value: object) -> Object:
        given = read.mapping(what, value)
        for key in given.keys() - readers.keys():
            raise Failure(f"{what} has no key {key}.", suggestion(str(key), readers))
        for key in (key for key in required if read.is_blank(given.get(key))):
            raise Failure(f"{what} lacks {key}", "add it.")
        return {key: reader(f"{what}.{key}", given.get(key)) for key, reader in readers.items()}

    return check
