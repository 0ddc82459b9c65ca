"""Internal: the options that name a Run:ai control plane and a login, and their environment variables."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.input import is_blank, switch

LOGIN_OPTIONS: Object = {
    "runai_url": {"type": "str"},
    "runai_address": {"type": "str"},
    "runai_username": {"type": "str"},
    "runai_password": {"type": "str", "no_log": True},
    "runai_client_id": {"type": "str"},
    "runai_client_secret": {"type": "str", "no_log": True},
    "runai_ca_cert": {"type": "str"},
    "runai_validate_certs": {"type": "bool"},
    "timeout": {"type": "int", "default": 120},
}
LIBRARIES = ("requests", "yaml")

_USER = ("runai_username", "runai_password")
_SERVICE_ACCOUNT = ("runai_client_id", "runai_client_secret")
_HOST = r"([-a-z0-9_.]{1,253}|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?"


def with_environment(params: Object, environment: Mapping[str, str]) -> Object:
    """Fill in RUNAI_* variables. They never add a second login, nor send one to another control plane than theirs."""
    given = {name: value for name, value in params.items() if not is_blank(value)}
    names = [name for name in LOGIN_OPTIONS if name.startswith("runai_")]
    found: Object = {name: environment[name.upper()] for name in names if not is_blank(environment.get(name.upper()))}
    if "runai_url" in given and "runai_url" in found and origin(given["runai_url"]) != origin(found["runai_url"]):
        return given
    for login, other in ((_USER, _SERVICE_ACCOUNT), (_SERVICE_ACCOUNT, _USER)):
        if given.keys() & set(login):
            found = {name: value for name, value in found.items() if name not in other}
    if "runai_validate_certs" in found:
        found["runai_validate_certs"] = switch("RUNAI_VALIDATE_CERTS", found["runai_validate_certs"])
    return {**found, **given}


def origin(url: str) -> str:
    found = re.fullmatch(rf"(?:https://)?{_HOST}(?:/api(?:/v1)?)?/*", url.strip().lower())
    if not found or int(found[2] or 0) > 65535:
        raise Failure(
            "set runai_url to the control plane's HTTPS address, without a login or a path, "
            "as in https://runai.example.com."
        )
    return f"https://{found[1]}" + ("" if found[2] in (None, "443") else f":{found[2]}")


def dialled_origin(url: str, address: str) -> str:
    """Return the origin to connect to in place of this URL's. An address without a port keeps the URL's."""
    found = re.fullmatch(_HOST, address.strip().lower())
    if not found or int(found[2] or 0) > 65535:
        raise Failure("runai_address must be HOST or HOST:PORT, as in 192.0.2.10:443", "correct it or leave it out.")
    own_port = re.search(r":([0-9]+)$", url)
    return f"https://{found[1]}:{found[2] or (own_port[1] if own_port else 443)}"


def grant(given: Object) -> Object:
    """Build the body of a token request."""
    named = {name for name in (*_USER, *_SERVICE_ACCOUNT) if name in given}
    # A password may have spaces at its ends, but a line end is left over from a file.
    first, second = (str(given.get(name, "")) for name in (_USER if named == set(_USER) else _SERVICE_ACCOUNT))
    if named == set(_USER):
        return {"grantType": "password", "username": first.strip(), "password": second.rstrip("\r\n")}
    if named == set(_SERVICE_ACCOUNT):
        return {"grantType": "client_credentials", "clientID": first.strip(), "clientSecret": second.strip()}
    raise Failure(
        "give exactly one login: runai_username with runai_password, or runai_client_id with runai_client_secret."
    )
