"""Internal: the configuration of a region's nginx, which asks the central part about every request."""

from __future__ import annotations

import re
from collections.abc import Collection

from ..._core.data import Object
from ..installer.variables import RoleVariables
from . import cookies
from .nginx import PUBLIC_PORT, SECRETS, USERINFO_NAME, answer, block, certificate, configuration, mapped, set_headers
from .routes import Route
from .settings import login_url

_ALLOWED_HEADERS = """
    Accept Accept-Encoding Accept-Language Cache-Control Content-Encoding Content-Range Content-Type If-Match
    If-Modified-Since If-None-Match If-Range If-Unmodified-Since Last-Event-Id Origin Range Referer Sec-Fetch-Dest
    Sec-Fetch-Mode Sec-Fetch-Site Sec-Websocket-Extensions Sec-Websocket-Key Sec-Websocket-Protocol
    Sec-Websocket-Version User-Agent X-Csrf-Token X-Csrftoken X-Requested-With X-Xsrf-Token X-Xsrftoken
"""
_IDENTITY = ("User", "Email", "Groups", "Preferred-Username")
_CHECK = "/.gateway/userinfo"
# With these, an app could end the login, or move its own host to a server that would then be sent the cookie.
_HIDDEN_HEADERS = ("Set-Cookie2", "Clear-Site-Data", "Alt-Svc")
_DOT_SEGMENT = r"(?:/|%2f|%5c)(?:\.|%2e){1,2}(?:[/;?#]|%2f|%5c|%3b|$)"


def nginx_config(settings: RoleVariables, region: Object, fenced: Collection[Route]) -> str:
    """Return a region's nginx.conf. Only routes whose apps are fenced are proxied; the others answer 503."""
    routes: list[Route] = region["routes"]
    apps = {_upstream(route): _upstream_block(region, route) for route in fenced}
    servers = [
        _server(settings, host, [route for route in routes if route.host == host], fenced)
        for host in sorted({route.host for route in routes})
    ]
    return configuration(
        # Names are resolved while it runs, so a Service that is gone stops only its own routes.
        f"resolver {region['resolver']} valid=10s",
        block(
            "upstream central",
            "zone upstreams 8m",
            f"server {region['central_address']} resolve max_fails=0",
            "keepalive 32",
        ),
        *apps.values(),
        *certificate("public"),
        *certificate("mutual", "proxy_ssl_certificate"),
        f"proxy_ssl_trusted_certificate {SECRETS}/mutual-ca.crt",
        f"proxy_ssl_name {USERINFO_NAME}",
        "proxy_ssl_verify on",
        *_request_rules(),
        *_response_rules(),
        *_app_headers([]),
        block("server", f"listen {PUBLIC_PORT} ssl default_server", answer(404, "There is no app at this address.")),
        *servers,
        health="return 200",
    )


def _request_rules() -> list[str]:
    own_origin = {"~^same-origin ": "0", r"~^\S* \S+ $": "0", r"~*^\S* (\S+) https://\1$": "0", "default": "1"}
    return [
        "client_max_body_size 0",
        "proxy_request_buffering off",
        "proxy_buffering off",
        "proxy_connect_timeout 5s",
        "proxy_read_timeout 1h",
        *cookies.request_cookies_without(cookies.MARK, "$app_cookies"),
        cookies.login_cookie("$login_cookie"),
        cookies.has_two_logins("$has_two_logins"),
        # Apps share a site, so SameSite does not keep one app's pages from using another as their visitor.
        mapped("$http_sec_fetch_site $http_host $http_origin", "$is_from_elsewhere", own_origin),
        # nginx would choose the route by the resolved path, and the app might not resolve it.
        mapped("$request_uri", "$is_ambiguous", {rf"~*^[^?]*(?:{_DOT_SEGMENT}|\x5c)": "1"}),
        mapped("$request_method $http_accept", "$is_browser", {"~^(?:GET|HEAD) .*text/html": "1"}),
        mapped("$http_host", "$public_host", {r"~(:\d+)$": "$host$1", "default": "$host"}),
        mapped("$http_upgrade", "$app_upgrade", {"~*^websocket$": "websocket"}),
        mapped("$app_upgrade", "$app_connection", {"websocket": "upgrade", "default": "close"}),
        *(f"auth_request_set {_variable('user', n)} {_variable('upstream_http_x_auth_request', n)}" for n in _IDENTITY),
        "auth_request_set $login_status $upstream_status",
        "auth_request_set $login_set_cookie $upstream_http_set_cookie",
    ]


def _response_rules() -> list[str]:
    return [
        *cookies.only_apps_own_set_cookies(),
        *(f"proxy_hide_header {name}" for name in _HIDDEN_HEADERS),
        "proxy_ignore_headers X-Accel-Redirect X-Accel-Buffering",
        # A refresh renews the cookie. Nothing else that the central part says of it is passed on.
        mapped("$login_status", "$renewed_cookie", {"~202$": "$login_set_cookie"}),
        "add_header Set-Cookie $renewed_cookie always",
    ]


def _app_headers(extra: list[str]) -> list[str]:
    return set_headers(
        {
            **{name: _variable("http", name) for name in [*_ALLOWED_HEADERS.split(), *extra]},
            **{f"X-Auth-Request-{name}": _variable("user", name) for name in _IDENTITY},
            "Host": "$public_host",
            "Cookie": "$app_cookies",
            "Upgrade": "$app_upgrade",
            "Connection": "$app_connection",
            "X-Forwarded-For": "$remote_addr",
            "X-Forwarded-Host": "$public_host",
            "X-Forwarded-Proto": "https",
        }
    )


def _server(settings: RoleVariables, host: str, routes: list[Route], fenced: Collection[Route]) -> str:
    check = block(
        f"location = {_CHECK}",
        "internal",
        "proxy_method GET",
        "proxy_pass_request_body off",
        *set_headers({"Host": USERINFO_NAME, "Connection": "", "Content-Length": "", "Cookie": "$login_cookie"}),
        "proxy_connect_timeout 2s",
        "proxy_read_timeout 8s",
        "proxy_next_upstream error timeout http_502",
        "proxy_pass https://central/gateway/userinfo?allowed_groups=$route_groups",
    )
    start = f"{login_url(settings)}/oauth2/start?rd=https://$public_host$request_uri"
    return block(
        "server",
        f"listen {PUBLIC_PORT} ssl",
        f"server_name {host}",
        block("if ($is_ambiguous)", answer(400, "The path holds a dot segment or a backslash.")),
        block("if ($has_two_logins)", answer(400, f"There are two logins. Clear the cookies of {settings['domain']}.")),
        block("if ($is_from_elsewhere)", answer(403, "Only this app's own pages may call it.")),
        check,
        *(_location(route, route in fenced) for route in sorted(routes, key=lambda route: -len(route.path))),
        block("location /", answer(404, "There is no app at this address.")),
        block("location @login", block("if ($is_browser)", f'return 302 "{start}"'), answer(401, "Log in first.")),
        block("location @unavailable", answer(503, "The login service is unavailable. Try again shortly.")),
    )


def _location(route: Route, is_fenced: bool) -> str:
    pattern = f'"^{re.escape(route.path)}(?:[/;]|$)"'
    head = f"location ~* {pattern}"
    if not is_fenced:
        return block(head, answer(503, "This app is not installed."))
    return block(
        head,
        # Some apps take /Admin for /admin and others do not, so neither route's groups would be right.
        block(f"if ($uri !~ {pattern})", answer(400, "The path differs from an app's only in case.")),
        f'set $route_groups "{route.encoded_groups}"',
        f"auth_request {_CHECK}",
        "error_page 401 = @login",
        # nginx turns every other failure of the check into 500.
        "error_page 500 = @unavailable",
        # Repeat all headers, since nginx inherits none once a location sets one.
        *(_app_headers(route.headers) if route.headers else []),
        f"proxy_pass http://{_upstream(route)}",
    )


def _upstream(route: Route) -> str:
    return f"{route.service}.{route.namespace}.{route.port}.app"


def _upstream_block(region: Object, route: Route) -> str:
    address = f"{route.service}.{route.namespace}.svc.{region['cluster_domain']}:{route.port}"
    return block(f"upstream {_upstream(route)}", "zone upstreams", f"server {address} resolve max_fails=0")


def _variable(prefix: str, header: str) -> str:
    return f"${prefix}_{header.lower().replace('-', '_')}"
