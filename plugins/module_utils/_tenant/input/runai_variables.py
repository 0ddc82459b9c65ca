"""Internal: which of Run:ai's settings a tenant inherits from the site, and which are stored with it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._core.data import Object
from ..._core.input import check_no_template, is_blank, mapping

# The site's token is passed on only to check that the tenant's differs, since a tenant can read its own cluster.
INHERITED = (
    "runai_registry_server",
    "runai_registry_username",
    "runai_registry_token",
    "runai_version",
    "runai_chart_repositories",
    "runai_ingress_namespace",
)
OF_ONE_RUN = ("password", "registry_token", "tls_key", "chart_repositories", "adopt", "timeout")
# The free text that reaches Helm. The charts of ingress-nginx and Prometheus pass many values to tpl.
_FOR_CHARTS = ("username", "overrides")


def inherited(variables: Mapping[str, Any]) -> Object:
    return {name.removeprefix("runai_"): variables[name] for name in INHERITED if not is_blank(variables.get(name))}


def read_stored_settings(what: str, value: object) -> Object:
    given = mapping(what, value)
    for name in _FOR_CHARTS:
        check_no_template(f"{what}.{name}", given.get(name))
    return {name: item for name, item in given.items() if name not in OF_ONE_RUN and not is_blank(item)}


def read_run_settings(what: str, value: object) -> Object:
    return {name: item for name, item in mapping(what, value).items() if name in OF_ONE_RUN and not is_blank(item)}
