"""Internal: the configuration files of the central part: nginx, oauth2-proxy behind it, and the bundled store."""

from __future__ import annotations

import hashlib
import json

from ..._core.data import Object
from ..installer.variables import RoleVariables
from . import cookies
from .nginx import PUBLIC_PORT, SECRETS, USERINFO_PORT, answer, block, certificate, configuration, mapped, set_headers
from .settings import CENTRAL, login_url, present_regions, provider_of

STORE = f"{CENTRAL}-store"
STORE_HOST = f"{STORE}.{CENTRAL}.svc"
STORE_PORT = 6379
STORE_DATA = "/var/lib/store"

_PROXY = "127.0.0.1:4180"
_STORE_USER = "gateway"
# A hung store must time out well before the regions do. Firewalls drop idle connections.
_STORE_TIMEOUTS = "dial_timeout=1s&read_timeout=1s&max_retries=-1&conn_max_idle_time=30s"
_STORE_COMMANDS = "@connection get set del eval evalsha pttl pexpire getrange msetnx mset mget"


def nginx_config(settings: RoleVariables) -> str:
    def passed(path: str, cookie: str = "$http_cookie", **headers: str) -> list[str]:
        fixed = {"Host": settings["host"], "Connection": "", "Content-Length": "", "Cookie": cookie}
        extra = {name.replace("_", "-"): value for name, value in headers.items()}
        return [*set_headers({**fixed, **extra}), f"proxy_pass http://oauth2_proxy{path}"]

    # oauth2-proxy takes a failed read for a login that has ended. It deletes the cookie, and the stored login too if
    # the store is back by then. So the store is checked before each request, and again before a 401 is believed.
    with_store = [
        "auth_request /store",
        "proxy_intercept_errors on",
        "recursive_error_pages on",
        "error_page 401 = @unknown",
        "error_page 500 = @unavailable",
    ]
    store_check = [
        block("location @unknown", "auth_request /store", "error_page 500 = @unavailable", "try_files /none =401"),
        block("location = /store", "internal", *passed("/ready", cookie="")),
        block("location @unavailable", answer(503, "The login service is unavailable. Try again shortly.")),
    ]
    public = block(
        "server",
        f"listen {PUBLIC_PORT} ssl",
        *certificate("public"),
        block("location = /oauth2/start", *passed("/oauth2/start?$start_args", X_Auth_Request_Redirect="$return_to")),
        # Given a login's cookie, oauth2-proxy would store the new login under it, even if someone else planted it.
        block("location = /oauth2/callback", *passed("/oauth2/callback", cookie="$pending_logins")),
        block("location = /oauth2/userinfo", *with_store, *passed("/oauth2/userinfo")),
        block(
            "location = /oauth2/sign_out",
            # Drop the query: in its rd parameter, {id_token} would hand the visitor's ID token to any app.
            'set $args ""',
            *with_store,
            *passed("/oauth2/sign_out", X_Auth_Request_Redirect="/signed-out"),
        ),
        block("location = /signed-out", answer(200, "You are signed out.")),
        block("location /", answer(404, "This is the login service. Open the address of an app.")),
        *store_check,
    )
    for_regions = block(
        "server",
        f"listen {USERINFO_PORT} ssl",
        *certificate("mutual"),
        f"ssl_client_certificate {SECRETS}/mutual-ca.crt",
        "ssl_verify_client on",
        "access_log off",
        block("if ($is_stranger)", "return 403"),
        block("location = /gateway/userinfo", *with_store, *passed("/oauth2/auth")),
        block("location /", "return 404"),
        *store_check,
    )
    regions = {f"CN={region['name']}": "0" for region in present_regions(settings)}
    return configuration(
        "proxy_method GET",
        "proxy_pass_request_body off",
        block("upstream oauth2_proxy", f"server {_PROXY} max_fails=0", "keepalive 32"),
        mapped("$ssl_client_s_dn", "$is_stranger", {**regions, "default": "1"}),
        # A region cannot URL-encode the return address, so all that follows rd= is taken as it is.
        mapped("$args", "$return_to", {"~^rd=(https://.*)$": "$1"}),
        mapped("$return_to", "$start_args", {"": "$args"}),
        *cookies.request_cookies_without(rf"{cookies.NAME}\s*=", "$pending_logins"),
        public,
        for_regions,
        health="proxy_pass http://oauth2_proxy/ping",
    )


def proxy_config(settings: RoleVariables) -> str:
    provider = provider_of(settings)
    store_url = settings["store_url"] or f"rediss://{_STORE_USER}@{STORE_HOST}:{STORE_PORT}/0"
    has_store_ca = settings["store_ca_cert"] or not settings["store_url"]
    options: Object = {
        "http_address": _PROXY,
        "upstreams": ["static://202"],
        "request_logging": False,
        "provider": "oidc",
        "oidc_issuer_url": provider.issuer_url,
        "provider_ca_files": [f"{SECRETS}/provider-ca.crt"] if provider.ca_cert else None,
        "client_id": provider.client_id,
        "client_secret_file": f"{SECRETS}/client-secret",
        "scope": " ".join(dict.fromkeys(["openid", "email", "profile", *provider.scopes])),
        "oidc_groups_claim": provider.groups_claim,
        "code_challenge_method": "S256",
        "insecure_oidc_skip_nonce": False,
        "redirect_url": f"{login_url(settings)}/oauth2/callback",
        "backend_logout_url": settings["logout_url"] or None,
        "email_domains": ["*"],
        "skip_provider_button": True,
        "set_xauthrequest": True,
        "whitelist_domains": [f".{settings['domain']}:*"],
        "cookie_name": cookies.NAME,
        "cookie_domains": [f".{settings['domain']}"],
        "cookie_secret_file": f"{SECRETS}/cookie-secret",
        "cookie_samesite": "lax",
        "cookie_expire": f"{settings['idle_seconds']}s",
        "cookie_refresh": f"{settings['refresh_seconds']}s",
        "cookie_csrf_per_request": True,
        "cookie_csrf_per_request_limit": cookies.MOST_PENDING_LOGINS,
        "session_store_type": "redis",
        "redis_connection_url": f"{store_url}?{_STORE_TIMEOUTS}",
        "redis_ca_path": f"{SECRETS}/store-ca.crt" if has_store_ca else None,
    }
    # For ASCII text, switches and lists, JSON is also TOML.
    return "".join(f"{name} = {json.dumps(value)}\n" for name, value in options.items() if value is not None)


def store_config(password: str) -> str:
    commands = " ".join(f"+{command}" for command in _STORE_COMMANDS.split())
    digest = hashlib.sha256(password.encode()).hexdigest()
    lines = [
        "bind * -::*",
        "port 0",
        f"tls-port {STORE_PORT}",
        f"tls-cert-file {SECRETS}/store.crt",
        f"tls-key-file {SECRETS}/store.key",
        "tls-auth-clients no",
        f"dir {STORE_DATA}",
        'save ""',
        # So that a crash cannot undo a logout.
        "appendonly yes",
        "appendfsync always",
        "maxmemory 256mb",
        "maxmemory-policy volatile-ttl",
        "user default off",
        f"user {_STORE_USER} on #{digest} ~{cookies.NAME}-* ~oauth2-proxy-* {commands}",
    ]
    return "".join(f"{line}\n" for line in lines)
