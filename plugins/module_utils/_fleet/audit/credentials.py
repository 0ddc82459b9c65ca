"""Internal: whether a tenant's credentials open only its own API."""

from __future__ import annotations

import bisect
import contextlib
from collections.abc import Collection, Iterator
from itertools import islice

from ..._core.data import Object
from ..._core.errors import listed
from ..._core.run import Run
from ..._kube.api_error import ApiError
from ..._kube.client import Kube
from ..._kube.connection import connect
from ..._systems.vcluster.access import is_addressable, published_kubeconfig, tenant_connection
from ..._systems.vcluster.request import default_namespace
from .checks import Result, failed, forbidden, not_checked, passed

_MOST_NEIGHBOURS_TRIED = 3
_NEXT_FEW = 5
_ONLY_THE_NEXT = f"The next {_NEXT_FEW} tenants have other CAs. An audit of the whole fleet compares all."


class Neighbours:
    """The tenants' APIs in a ring. Credentials are tried on the next that answers; comparing CAs covers the rest."""

    def __init__(self, kube: Kube, names: Collection[str], near: Collection[str] | None = None) -> None:
        """Read the tenants' kubeconfigs: all, or only those that are `near` and the next few after each."""
        ring = sorted(names)
        self.is_whole = near is None
        if near is not None:
            starts = [bisect.bisect_left(ring, name) for name in near if name in names]
            ring = sorted({ring[(start + step) % len(ring)] for start in starts for step in range(1 + _NEXT_FEW)})
        self._clusters: dict[str, Object] = {}
        self._by_authority: dict[str, list[str]] = {}
        for name in ring:
            # A tenant's own checks report a kubeconfig that is missing or damaged.
            with contextlib.suppress(Exception):
                cluster = (published_kubeconfig(kube, name, default_namespace(name)) or {})["clusters"][0]["cluster"]
                self._by_authority.setdefault(cluster["certificate-authority-data"], []).append(name)
                if is_addressable(cluster["server"]):
                    self._clusters[name] = cluster
        self._names = list(self._clusters)

    def after(self, name: str) -> Iterator[tuple[str, Object]]:
        start = bisect.bisect(self._names, name)
        ring = (self._names[(start + step) % len(self._names)] for step in range(len(self._names)))
        return islice(((other, self._clusters[other]) for other in ring if other != name), _MOST_NEIGHBOURS_TRIED)

    def sharing_authority(self, name: str, authority: str) -> list[str]:
        return [other for other in self._by_authority.get(authority, []) if other != name]


def probe_credentials(host: Kube, run: Run, name: str, admin: Object, neighbours: Neighbours) -> Iterator[Result]:
    """Try a working kubeconfig on other APIs. Only its certificate is sent, since a server could keep a token."""
    user = {key: value for key, value in admin["users"][0]["user"].items() if key != "token"}
    if "client-key-data" not in user:
        yield not_checked("credentials", name, "Its kubeconfig has no client certificate.")
        return

    def opens(cluster: Object) -> bool | None:
        kubeconfig = {
            **admin,
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user}],
        }
        try:
            with connect(tenant_connection(host, kubeconfig), run) as kube:
                # Every user that is authenticated may read this, and no other.
                kube.request("GET", "/api", retry=False)
        except ApiError as error:
            return False if error.status in (401, 403) else None
        return True

    answers = {"the host": opens(_host_cluster(host))}
    for other, cluster in neighbours.after(name):
        answers[f"tenant {other}"] = opens(cluster)
        if answers[f"tenant {other}"] is not None:
            break
    opened, refused = ([api for api in answers if answers[api] is answer] for answer in (True, False))
    probes = [
        forbidden("the host's API" if api == "the host" else "another tenant's API", is_refused=api in refused)
        for api in (*opened, *refused)
    ]
    twins = neighbours.sharing_authority(name, admin["clusters"][0]["cluster"]["certificate-authority-data"])
    if opened or twins:
        evidence = [f"Its administrator's certificate opens the API of {' and '.join(opened)}."] if opened else []
        evidence += [f"It has the same CA as {listed(twins)}."] if twins else []
        fix = f"Give it its own CA with rotate-credentials.yml -e tenant_name={name}."
        yield failed("credentials", name, " ".join(evidence), fix).after(probes)
    elif answers["the host"] is None or (len(answers) > 1 and len(refused) < 2):
        silent = [api for api in answers if answers[api] is None]
        yield not_checked("credentials", name, f"No answer came from the API of {listed(silent)}.").after(probes)
    else:
        closed = f"Its certificate is kept out of {' and '.join(refused)}, as it should be."
        others = "No other tenant has its CA." if neighbours.is_whole else _ONLY_THE_NEXT
        yield passed("credentials", name, f"{closed} {others}").after(probes)


def _host_cluster(host: Kube) -> Object:
    settings = host.configuration
    cluster = {
        "server": settings.host,
        "certificate-authority": settings.ssl_ca_cert,
        "tls-server-name": settings.tls_server_name,
        "insecure-skip-tls-verify": not settings.verify_ssl,
    }
    return {key: value for key, value in cluster.items() if value}
