"""Internal: the login to Run:ai's registry. A cluster's administrators can read theirs, so none gets the site's."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterable

from ..._core.errors import Failure
from ..._core.stored import reading
from ..._core.variables import Variables
from ..._systems.runai.versions import is_open_source

JFROG = "https://runai.jfrog.io"
ANONYMOUS = "anonymous"
"""The token to give where a mirror needs no login, or the nodes bring their own."""


def needs_login(settings: Variables, version: str) -> bool:
    """Say whether there is a pull Secret. Version 3 has one only for a token of another registry than JFrog."""
    is_for_jfrog = settings["registry_server"].rstrip("/").removeprefix("https://") == JFROG.removeprefix("https://")
    return not is_open_source(version) or not (is_for_jfrog or settings["registry_token"] in ("", ANONYMOUS))


def registry_login(settings: Variables, version: str) -> str:
    """Return the content of the pull Secret, or an empty string if there is to be none."""
    if not needs_login(settings, version):
        return ""
    username, token = settings["registry_username"], settings["registry_token"]
    login = {"username": username, "password": token, "auth": base64.b64encode(f"{username}:{token}".encode()).decode()}
    return json.dumps({"auths": {} if token == ANONYMOUS else {settings["registry_server"]: login}})


def token_in(where: str, login: str) -> str:
    """Return the token in a pull Secret's content, or an empty string if there is no content."""
    with reading(where, "delete it, and give the token again"):
        return next((str(each["password"]) for each in json.loads(login)["auths"].values()), ANONYMOUS) if login else ""


def check_own_token(settings: Variables, version: str, of_the_site: Iterable[object]) -> None:
    """Refuse to go on without a token that is needed, or with one of the site's."""
    token, name = settings["registry_token"], f"{settings.prefix}registry_token"
    is_the_sites = token != ANONYMOUS and token in (str(each).strip() for each in of_the_site)
    if needs_login(settings, version) and (not token or is_the_sites):
        raise Failure(
            "Run:ai's images need a registry token, which the cluster's administrators can read, so it cannot be the "
            "site's",
            f"set {name} to one of its own, or to {ANONYMOUS} if its nodes can pull them without.",
        )
