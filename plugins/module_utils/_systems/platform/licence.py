"""Internal: the Secret by which a tenant cluster gets its licence from a vCluster Platform."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ..._core import input as read
from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.names import OURS, STATE_NAMESPACE, check_dns_label
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.ensure import ensure_applied, ensure_deleted
from ..._kube.kinds import SECRET
from ..._kube.objects import encoded, is_ours, secret_data

SECRET_NAME = "vcluster-platform-api-key"
LICENCE_OPTIONS: Object = {
    "host": {"type": "str"},
    "access_key": {"type": "str", "no_log": True},
    "project": {"type": "str"},
    "ca_cert": {"type": "str"},
}
_KEYS = {"host": "host", "access_key": "accessKey", "project": "project", "ca_cert": "certificateAuthorityData"}


def ensure_licence(kube: Kube, run: Run, namespace: str, licence: Mapping[str, Any] | None, what: str = "it") -> str:
    """Give a namespace the licence, completed from the site's own, and return the Platform's host.

    A Secret that somebody else put there is enough, and then no host is returned.
    """
    given = {name: value for name, value in (licence or {}).items() if not read.is_blank(value)}
    run.conceal(given.get("access_key"))
    live, site = kube.get(SECRET, SECRET_NAME, namespace), site_licence(kube)
    if live and not given and not is_ours(live):
        return ""
    # The site's key is never sent to another Platform.
    is_elsewhere = "host" in given and platform_host("the licence's host", given["host"]) != site.get("host")
    complete = {"project": "default", **({} if is_elsewhere else site), **given}
    if live and not given and not site:
        raise Failure(
            f"{what} needs a vCluster Platform licence, and none is given any more, so it would keep the former key",
            "set tenant_licence again, install the Platform, or take out what needs the licence.",
        )
    for name in ("host", "access_key"):
        if not complete.get(name):
            raise Failure(
                f"{what} needs a vCluster Platform licence, and no {name} is known",
                "install the Platform with role vcluster_platform, or give the licence's host and access_key.",
            )
    run.conceal(complete["access_key"])
    ensure_applied(kube, run, SECRET, licence_secret(namespace, complete))
    return platform_host("the licence's host", complete["host"])


def remove_licence(kube: Kube, run: Run, namespace: str) -> None:
    """Take back the key that we gave a namespace."""
    live = kube.get(SECRET, SECRET_NAME, namespace)
    if live and is_ours(live):
        ensure_deleted(kube, run, SECRET, live)


def site_licence(kube: Kube) -> dict[str, str]:
    """Return the licence that role vcluster_platform stored for tenants, or {} if it has not run."""
    data = secret_data(kube.get(SECRET, SECRET_NAME, STATE_NAMESPACE))
    return {name: data[key].decode() for name, key in _KEYS.items() if data.get(key)}


def licence_secret(namespace: str, licence: Mapping[str, Any], annotations: Object | None = None) -> Object:
    data = {
        "host": platform_host("the licence's host", licence["host"]),
        "accessKey": str(licence["access_key"]).strip(),
        "project": check_dns_label("the licence's project", str(licence["project"]).strip()),
        "insecure": "false",
        "certificateAuthorityData": read.certificates("the licence's ca_cert", licence.get("ca_cert")),
    }
    metadata = {"labels": OURS, "annotations": annotations or {}}
    return SECRET.new(SECRET_NAME, namespace, metadata=metadata, data=encoded(data))


def platform_host(what: str, value: object) -> str:
    """Check a Platform's host, and return it without a scheme, as vCluster wants it."""
    host = read.text(what, value).lower().removeprefix("https://").rstrip("/")
    if not re.fullmatch(r"([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?|\[[0-9a-f:]+\])(:\d{1,5})?", host):
        raise Failure(f"{what} must be a host name with an optional port, like platform.example.com", "correct it.")
    return host


def port_of(host: str) -> int:
    found = re.search(r":(\d+)$", host)
    return int(found[1]) if found else 443
