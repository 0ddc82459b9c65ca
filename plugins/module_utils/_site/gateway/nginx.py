"""Internal: nginx's syntax, and what the central and the regional configuration share."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping

CONFIG = "/etc/gateway/config"
SECRETS = "/etc/gateway/secrets"
SCRATCH = "/var/run/gateway"
PUBLIC_PORT = 8443
USERINFO_PORT = 9443
HEALTH_PORT = 8080
USERINFO_NAME = "userinfo.identity-gateway.internal"
"""The name in the central certificate that regions verify, so that they may reach it at any address."""


def block(head: str, *lines: str) -> str:
    """Return an nginx block. Each line is a directive without its semicolon, or a nested block."""
    return f"{head} {{\n{textwrap.indent(_joined(lines), '  ')}}}\n"


def mapped(source: str, variable: str, rules: Mapping[str, str]) -> str:
    """Return an nginx map. The first matching rule wins; `default` applies if none does, or a pattern times out."""
    return block(f'map "{source}" {variable}', *(f'"{match}" "{value}"' for match, value in rules.items()))


def set_headers(headers: Mapping[str, str]) -> list[str]:
    return [f'proxy_set_header {name} "{value}"' for name, value in headers.items()]


def answer(status: int, text: str) -> str:
    return f'return {status} "{text}\\n"'


def certificate(stem: str, directive: str = "ssl_certificate") -> list[str]:
    return [f"{directive} {SECRETS}/{stem}.crt", f"{directive}_key {SECRETS}/{stem}.key"]


def configuration(*http: str, health: str) -> str:
    temporary = [f"{kind}_temp_path {SCRATCH}/{kind}" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")]
    common = [
        *temporary,
        "map_hash_bucket_size 128",
        "server_names_hash_bucket_size 512",
        "server_names_hash_max_size 4096",
        "variables_hash_bucket_size 128",
        "proxy_headers_hash_bucket_size 256",
        "proxy_headers_hash_max_size 2048",
        "server_tokens off",
        "default_type text/plain",
        f"root {SCRATCH}/nothing",
        "ssl_protocols TLSv1.2 TLSv1.3",
        "ssl_session_cache shared:tls:2m",
        # Do not log the query, which may hold a login's code or an app's token.
        'log_format brief escape=json "$time_iso8601 $remote_addr $request_method $host $uri $status $request_time"',
        "access_log /dev/stdout brief",
        "proxy_http_version 1.1",
        "proxy_pass_request_headers off",
        # A user may be in hundreds of groups, all in one header.
        "proxy_buffer_size 32k",
        "proxy_buffers 4 32k",
    ]
    probe = block("server", f"listen {HEALTH_PORT}", "access_log off", block("location = /healthz", health))
    return _joined(
        (
            "daemon off",
            "worker_processes 2",
            "worker_rlimit_nofile 16384",
            "pcre_jit on",
            "error_log stderr error",
            f"pid {SCRATCH}/nginx.pid",
            block("events", "worker_connections 8192"),
            block("http", *common, *http, probe),
        )
    )


def _joined(lines: tuple[str, ...]) -> str:
    return "".join(line if line.endswith("}\n") else f"{line};\n" for line in lines)
