"""Internal: the Secret by which a tenant cluster gets its licence from a vCluster Platform."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from ..._core import input as read
from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.names import DOMAIN, OURS, STATE_NAMESPACE, check_dns_label
from ..._core.run import Run
from ..._kube.api_error import ApiError
from ..._kube.client import Kube
from ..._kube.connection import connect
from ..._kube.ensure import ensure_applied, ensure_deleted
from ..._kube.kinds import SECRET
from ..._kube.objects import annotations_of, encoded, is_ours, name_of, secret_data, secret_texts
from ..vcluster.access import tenant_connection
from ..vcluster.request import VCluster
from .instance_status import INSTANCE, MANAGEMENT_PATH
from .registration import (
    PlatformDown,
    access_key_of,
    current_instance,
    list_instances,
    register,
    service_uid,
    unregister,
)

SECRET_NAME = "vcluster-platform-api-key"
LICENCE_OPTIONS: Object = {
    "host": {"type": "str"},
    "access_key": {"type": "str", "no_log": True},
    "project": {"type": "str"},
    "ca_cert": {"type": "str"},
}
_KEYS = {"host": "host", "access_key": "accessKey", "project": "project", "ca_cert": "certificateAuthorityData"}
_KEY_DIGEST = f"{DOMAIN}/instance-key"


def ensure_licence(kube: Kube, run: Run, cluster: VCluster, licence: Mapping[str, Any] | None, what: str = "it") -> str:
    """Give a cluster the licence, completed from the site's own, and return the Platform's host.

    A Secret that somebody else put there is enough, and then no host is returned.
    """
    given = _given(run, licence)
    live, site = kube.get(SECRET, SECRET_NAME, cluster.namespace), site_licence(kube)
    if live and not given and not is_ours(live):
        return ""
    # The site's key is never sent to another Platform.
    complete = {"project": "default", **({} if _is_elsewhere(given, site) else site), **given}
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
    # Built in either case, since that checks the licence's fields.
    secret = licence_secret(cluster.namespace, complete)
    if "access_key" in given:
        ensure_applied(kube, run, SECRET, secret)
    else:
        _ensure_own_key(kube, run, cluster, secret_texts(secret), live)
    return platform_host("the licence's host", complete["host"])


def _ensure_own_key(kube: Kube, run: Run, cluster: VCluster, wanted: Object, live: Object | None) -> None:
    """Register the cluster with the site's Platform, and store the key of its instance in place of the shared one."""
    try:
        instances = list_instances(kube)
    except PlatformDown as down:
        if not live:
            raise
        run.skip(INSTANCE.name, f"Tenant {cluster.name} keeps its licence unchecked, since {down}")
        return
    stored, project = secret_texts(live), wanted["project"]
    instance = current_instance(instances, cluster.name, service_uid(kube, cluster))
    if instance and stored.get("project", project) != project:
        run.warn(f"Tenant {cluster.name} stays in project {stored['project']}, where the Platform has its instance.")
        project = stored["project"]
    instance = instance or register(kube, run, cluster, project, instances)
    key = stored.get("accessKey", "")
    is_current = instance is not None and annotations_of(live).get(_KEY_DIGEST) == _digest(instance, key)
    if not instance or (run.check_mode and not is_current):
        # Asking for a key may create one, so a rehearsal does not.
        subject = SECRET.subject(SECRET_NAME, cluster.namespace)
        run.change(subject, live and {"accessKey": "(another key)"}, {"accessKey": "(its instance's key)"})
        return
    key = key if is_current else access_key_of(kube, instance)
    run.conceal(key)
    data = encoded({**wanted, "accessKey": key, "project": project, "name": name_of(instance)})
    metadata = {"labels": OURS, "annotations": {_KEY_DIGEST: _digest(instance, key)}}
    ensure_applied(kube, run, SECRET, SECRET.new(SECRET_NAME, cluster.namespace, metadata=metadata, data=data))


def remove_registration(kube: Kube, run: Run, cluster: VCluster, licence: Mapping[str, Any] | None) -> None:
    """Delete the cluster's instance, and with it its key. Call it while the cluster's Service still exists."""
    given, site, uid = _given(run, licence), site_licence(kube), service_uid(kube, cluster)
    # The tenant's Secret only says that there is an instance. Its control plane can write it, so it is not dialled.
    host = secret_texts(kube.get(SECRET, SECRET_NAME, cluster.namespace)).get("host")
    if site:
        try:
            unregister(kube, run, list_instances(kube), uid, cluster.name)
        except PlatformDown as down:
            if host == site.get("host") and not down.is_missing:
                raise
            if uid and not down.is_missing:
                run.warn(f"If tenant {cluster.name} once had a licence, its instance stays, since {down}")
    if uid and "access_key" in given and _is_elsewhere(given, site):
        _unregister_elsewhere(kube, run, given, uid)
    elif uid and host and host != site.get("host"):
        run.warn(_left_behind(host, uid, "tenant_licence does not give its host and access_key"))


def _unregister_elsewhere(kube: Kube, run: Run, licence: Object, uid: str) -> None:
    host = platform_host("the licence's host", licence["host"])
    pem = read.certificates("the licence's ca_cert", licence.get("ca_cert"))
    authority = encoded({"certificate-authority-data": pem})
    kubeconfig = {
        "clusters": [{"name": host, "cluster": {"server": f"https://{host}{MANAGEMENT_PATH}", **authority}}],
        "users": [{"name": host, "user": {"token": str(licence["access_key"]).strip()}}],
        "contexts": [{"name": host, "context": {"cluster": host, "user": host}}],
        "current-context": host,
    }
    with connect(tenant_connection(kube, kubeconfig), run) as platform:
        # As with vCluster's CLI, a key that may only connect clusters does not stop the removal.
        try:
            unregister(platform, run, list_instances(platform), uid)
        except PlatformDown:
            run.warn(_left_behind(host, uid, "that Platform does not answer"))
        except ApiError as error:
            run.warn(_left_behind(host, uid, f"the request failed ({error.reason})"))


def _left_behind(host: str, uid: str, cause: str) -> str:
    return f"Delete the instance whose serviceUID is {uid} on the Platform at {host}. It stays, since {cause}."


def _given(run: Run, licence: Mapping[str, Any] | None) -> Object:
    given = {name: value for name, value in (licence or {}).items() if not read.is_blank(value)}
    run.conceal(given.get("access_key"))
    return given


def _is_elsewhere(given: Object, site: Object) -> bool:
    return "host" in given and platform_host("the licence's host", given["host"]) != site.get("host")


def _digest(instance: Object, key: str) -> str:
    """Tie a key to its instance, so that a later run can tell that it is current without asking for it."""
    return hashlib.sha256(f"{instance['metadata']['uid']}/{key}".encode()).hexdigest()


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
