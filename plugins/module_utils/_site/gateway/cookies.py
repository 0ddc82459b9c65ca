"""Internal: nginx maps that keep the login's cookie apart from apps' own.

nginx has no loops, so each works on a fixed number of cookies. The last step lets a value through only if it is
clean, so whatever the earlier steps miss is dropped rather than passed.
"""

from __future__ import annotations

from .nginx import mapped

# This text, in upper or lower case, marks a cookie as the login's. oauth2-proxy's CSRF cookies have it too.
MARK = "gpufleet-login"
# Browsers that know the prefix let no script set such a cookie.
NAME = f"__Http-{MARK}"
MOST_PENDING_LOGINS = 5
MOST_REMOVED = MOST_PENDING_LOGINS + 3
MOST_SET_BY_APP = 16

_START = r"(?:^|;)\s*+"
# nginx joins Set-Cookie lines with commas. The comma in a date is not followed by a name and "=".
_NEXT_LINE = r", (?=[^;,=\s]*+=)"


def request_cookies_without(pattern: str, variable: str) -> list[str]:
    """Return maps that set `variable` to the request's cookies, without those in which the pattern occurs."""
    maps, source = [], "$http_cookie"
    for step in range(MOST_REMOVED):
        removal = rf"~*^((?:[^;]*+;\s*+)*?)[^;]*{pattern}[^;]*+;?\s*+(.*)$"
        maps.append(mapped(source, f"{variable}_{step}", {removal: "$1$2", "default": source}))
        source = f"{variable}_{step}"
    return [*maps, mapped(source, variable, {rf"~*^(?!.*{pattern})(.*[^;\s])": "$1"})]


def login_cookie(variable: str) -> str:
    return mapped("$http_cookie", variable, {f"~{_START}({NAME}=[^;]*)": "$1"})


def has_two_logins(variable: str) -> str:
    """Return a map that flags a second login cookie, planted under another path or domain to change the identity."""
    two = rf"~{_START}{NAME}\s*+=([^;]*+).*;\s*+{NAME}\s*+=(?!\1(?:;|$))"
    return mapped("$http_cookie", variable, {two: "1"})


def only_apps_own_set_cookies() -> list[str]:
    """Hide all of an app's Set-Cookie lines, and add back each that lacks the mark."""
    lines = ["proxy_hide_header Set-Cookie"]
    for index in range(MOST_SET_BY_APP):
        earlier = f"(?:(?:(?!{_NEXT_LINE}).)*+, ){{{index}}}"
        own = f"~*^{earlier}((?:(?!{_NEXT_LINE}|{MARK}).)*+)(?:{_NEXT_LINE}|$)"
        lines += [
            mapped("$upstream_http_set_cookie", f"$app_set_cookie_{index}", {own: "$1"}),
            f"add_header Set-Cookie $app_set_cookie_{index} always",
        ]
    return lines
