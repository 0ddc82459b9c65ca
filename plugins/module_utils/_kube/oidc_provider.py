"""Internal: a kubeconfig's `auth-provider`. Only `oidc` is left in kubectl."""

from __future__ import annotations

import contextlib
import fcntl
import json
import ssl
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote_plus, urlencode

from .._core.data import Object, dig, load_document, to_quoted_yaml
from .._core.errors import Failure
from .._core.run import Run
from .credential import file_or_data
from .kubeconfig import Context
from .network import Proxies, open_pool, tls_context
from .objects import token_claims

with contextlib.suppress(ImportError):
    import urllib3

_EARLY_SECONDS = 10
_REPLY_SECONDS = 30
_FIX = "Log in again, as you would for kubectl."


def id_token(context: Context, run: Run, *, may_save: bool) -> tuple[str, float]:
    """Return a valid ID token, and the time at which to ask again."""
    provider = context.user["auth-provider"]
    if provider.get("name") != "oidc":
        raise Failure(
            f"the kubeconfig's auth-provider {provider.get('name')} is not one that kubectl has",
            "use your provider's login plugin (exec).",
        )
    settings = provider.setdefault("config", {})
    if _renewal_time(settings) <= time.time():
        with _shared_with_file(context, settings) if may_save else contextlib.nullcontext():
            run.conceal(settings.get("refresh-token"), settings.get("client-secret"))
            if _renewal_time(settings) <= time.time():
                settings.update(_refresh(settings))
    return settings["id-token"], _renewal_time(settings)


def _renewal_time(settings: Object) -> float:
    return float(token_claims(settings.get("id-token", "")).get("exp", 0)) - _EARLY_SECONDS


@contextlib.contextmanager
def _shared_with_file(context: Context, settings: Object) -> Iterator[None]:
    """Lock the kubeconfig, load its settings and save new ones. A refresh token may work once, so forks take turns."""
    if not context.user_file:
        yield
        return
    try:
        with context.user_file.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            config = load_document(file.read())
            users = {entry.get("name"): entry for entry in dig(config, "users", [])}
            saved = dig(users.get(context.user_name), "user.auth-provider.config", {})
            settings.update(saved)
            yield
            if settings != saved:
                saved.update(settings)
                content, old_size = to_quoted_yaml(config).encode(), file.tell()
                file.seek(0)
                # Padded, so that the file is valid if the run is killed before it is cut to size.
                file.write(content.ljust(old_size, b"\n"))
                file.truncate(len(content))
    except OSError as error:
        raise Failure(
            f"cannot save a renewed token in {context.user_file}: {error.strerror}.",
            "Make it writable, or set persist_config to false.",
        ) from None


def _refresh(settings: Object) -> Object:
    if missing := [key for key in ("refresh-token", "idp-issuer-url", "client-id") if not settings.get(key)]:
        raise Failure(f"the kubeconfig's id-token has expired, and it has no {missing[0]} to renew it with.", _FIX)
    tls = tls_context(file_or_data(settings, "idp-certificate-authority"))
    discovery = f"{settings['idp-issuer-url'].rstrip('/')}/.well-known/openid-configuration"
    endpoint = str(_ask(tls, "GET", discovery).get("token_endpoint"))
    grant = {"grant_type": "refresh_token", "refresh_token": settings["refresh-token"]}
    client = {"client_id": settings["client-id"], "client_secret": settings.get("client-secret", "")}
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    basic = urllib3.make_headers(basic_auth=":".join(map(quote_plus, client.values())))
    reply = _ask(tls, "POST", endpoint, body=urlencode(grant), headers={**form, **basic})
    if "error" in reply:
        # Like kubectl, try the other way to name the client.
        named = {key: value for key, value in client.items() if value}
        reply = _ask(tls, "POST", endpoint, body=urlencode({**grant, **named}), headers=form)
    if "id_token" not in reply:
        raise Failure(
            f"{endpoint} did not renew the kubeconfig's id-token ({reply.get('error', 'it sent none')}).", _FIX
        )
    return {"id-token": reply["id_token"], "refresh-token": reply.get("refresh_token") or settings["refresh-token"]}


def _ask(tls: ssl.SSLContext, method: str, url: str, **request: Any) -> Object:
    try:
        with open_pool(Proxies().url_for(url), tls) as pool:
            return dict(json.loads(pool.request(method, url, timeout=_REPLY_SECONDS, **request).data))
    except (urllib3.exceptions.HTTPError, ValueError, TypeError) as error:
        raise Failure(f"cannot renew the kubeconfig's id-token at {url}: {error}.", "Check idp-issuer-url.") from None
