"""Internal: the settings of a standalone cluster, checked, and the vcluster.yaml that they give."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ...._core import input as _input
from ...._core.data import Object, dig, merge, nest
from ...._core.errors import Failure
from ...._core.names import check_dns_label, check_dns_name, host_and_port
from ...._systems.machine.files import HOME
from ...._systems.machine.web import API_PORT
from ...._systems.vcluster.request import exact_version, minor_version
from ...._systems.vcluster.rules import licensed_features
from ...._systems.vcluster.values import API_FLAGS, MUTATES_FROM, MUTATING_FLAGS

PREFIX = "vcluster_standalone_"
ETCD = "controlPlane.backingStore.etcd.embedded.enabled"
_SANS = "controlPlane.proxy.extraSANs"
_ASSETS = {"installer": "install-standalone.sh", "binary": "vcluster-linux-{architecture}-standalone", "bundle": ""}
_ARTIFACT = _input.options({"url": {"type": "str"}, "src": {"type": "str"}, "sha256": {"type": "str"}})
# Paths of vcluster.yaml that the role decides, each with the reason or the variable to use.
_RESERVED = {
    "controlPlane.endpoint": f"set {PREFIX}endpoint",
    "controlPlane.distro.k8s.version": f"set {PREFIX}kubernetes_version",
    "controlPlane.distro.k8s.image.tag": f"set {PREFIX}kubernetes_version",
    "controlPlane.proxy.port": f"nodes serve at {API_PORT}; a load balancer may have another in {PREFIX}endpoint",
    "controlPlane.standalone.dataDir": "mount the disk at /var/lib/vcluster",
    "controlPlane.standalone.joinNode.enabled": "control-plane machines are always Nodes",
    "deploy.cni.flannel.enabled": "Flannel enforces no network policy",
    "networking.podCIDR": f"set {PREFIX}pod_cidr",
    "networking.serviceCIDR": f"set {PREFIX}service_cidr",
}


@dataclass(frozen=True)
class Request:
    name: str
    version: str
    kubernetes_version: str
    endpoint: str
    pod_cidr: str
    service_cidr: str
    image_registry: str
    values: Object = field(repr=False)

    def config(self, addresses: Sequence[str], advertised: str, *, licensed: bool, gangs: bool) -> Object:
        names = sorted({host_of(self.endpoint), *addresses, *self.extra_names})
        flat: Object = {
            "controlPlane.endpoint": self.endpoint,
            "controlPlane.distro.k8s.version": self.kubernetes_version,
            "controlPlane.standalone.joinNode.enabled": True,
            "deploy.cni.flannel.enabled": False,
            "networking.podCIDR": self.pod_cidr,
            "networking.serviceCIDR": self.service_cidr,
        }
        if len(addresses) > 1 and store_of(self.values) == "SQLite":
            flat[ETCD] = True
        if self.image_registry:
            flat["controlPlane.advanced.defaultImageRegistry"] = self.image_registry
        if _is_ip(advertised) and minor_version(self.version) >= (0, 36):
            flat["controlPlane.standalone.advertiseAddress"] = advertised
        config = merge(nest(flat), self.values)
        # A key left empty, such as `deploy:`, must not take the role's settings under it away.
        config = merge(config, nest({**{path: flat[path] for path in flat if dig(config, path) is None}, _SANS: names}))
        if gangs and MUTATES_FROM <= minor_version(self.kubernetes_version) < (1, 36):
            config = merge(config, nest({API_FLAGS: [*MUTATING_FLAGS, *self._api_flags]}))
        if len(addresses) > 1 and store_of(config) == "SQLite":
            raise Failure("three control-plane nodes cannot share SQLite", f"remove {ETCD} from {PREFIX}config.")
        always_on = ("controlPlane.standalone.enabled", "privateNodes.enabled")
        features = [path for path in licensed_features(config) if path not in always_on]
        if features and not licensed:
            reason = " (three control-plane nodes need embedded etcd)" if ETCD in flat and ETCD in features else ""
            raise Failure(
                f"{', '.join(features)} needs a vCluster Platform licence{reason}",
                f"set {PREFIX}platform to the host and access key of a Platform outside this cluster, or do without "
                "the feature.",
            )
        return merge(config, nest(dict.fromkeys(always_on, True)))

    def check_outside_networks(self, addresses: Sequence[str]) -> None:
        for address in filter(_is_ip, [*addresses, host_of(self.endpoint)]):
            for name, network in (("pod_cidr", self.pod_cidr), ("service_cidr", self.service_cidr)):
                if ipaddress.ip_address(address) in ipaddress.ip_network(network):
                    raise Failure(
                        f"{PREFIX}{name} {network} holds the servers' own {address}", "choose another network."
                    )

    @property
    def extra_names(self) -> list[str]:
        """Return the names that the user adds to the API's certificate."""
        return list(_input.names(lambda _, name: name)(f"{PREFIX}config: {_SANS}", dig(self.values, _SANS)))

    @property
    def _api_flags(self) -> list[str]:
        flags = dig(self.values, API_FLAGS, [])
        if not isinstance(flags, list):
            raise Failure(f"{PREFIX}config: {API_FLAGS} is not a list", "write each flag as an item of one.")
        return flags

    def cni_values(self, values: Object) -> Object:
        """Return values for Calico's tigera-operator chart: policy and VXLAN, which needs nothing from the switches."""
        flat: Object = {
            "installation.calicoNetwork.bgp": "Disabled",
            "installation.calicoNetwork.ipPools": [{"cidr": self.pod_cidr, "encapsulation": "VXLAN"}],
            **{f"{extra}.enabled": False for extra in ("apiServer", "goldmane", "whisker")},
        }
        if self.image_registry:
            flat["installation.registry"] = f"{self.image_registry}/"
            flat["tigeraOperator.registry"] = self.image_registry
        return merge(nest(flat), values)


def standalone_request(params: Object, first_address: str) -> Request:
    values = {} if _input.is_blank(params["config"]) else _input.mapping(f"{PREFIX}config", params["config"])
    for path, fix in _RESERVED.items():
        if dig(values, path) is not None:
            raise Failure(f"{PREFIX}config sets {path}", f"remove it ({fix}).")
    pods, services = (_network(f"{PREFIX}{name}", params[name]) for name in ("pod_cidr", "service_cidr"))
    if pods.overlaps(services):
        raise Failure(f"{PREFIX}pod_cidr {pods} overlaps {PREFIX}service_cidr {services}", "move one.")
    return Request(
        name=check_dns_label(f"{PREFIX}name", params["name"].strip()),
        version=exact_version(f"{PREFIX}version", params["version"], "0.36.1"),
        kubernetes_version="v" + exact_version(f"{PREFIX}kubernetes_version", params["kubernetes_version"], "v1.35.0"),
        endpoint=read_endpoint(params["endpoint"].strip() or host_and_port(first_address, API_PORT)),
        pod_cidr=str(pods),
        service_cidr=str(services),
        image_registry=params["image_registry"].strip().rstrip("/"),
        values=values,
    )


def read_address(what: str, text: str) -> str:
    address = text.strip().strip("[]").lower()
    return address if _is_ip(address) else check_dns_name(what, address)


def host_of(endpoint: str) -> str:
    return endpoint.rpartition(":")[0].strip("[]")


def read_endpoint(text: str, what: str = f"{PREFIX}endpoint") -> str:
    """Return HOST:PORT from a name, an address or a URL."""
    bare = re.sub(r"^https://", "", text, flags=re.IGNORECASE).rstrip("/")
    found = None if _is_ip(bare) else re.fullmatch(r"(.+):([0-9]{1,5})", bare)
    host, port = (found[1], int(found[2])) if found else (bare, API_PORT)
    if not 0 < port < 65536:
        raise Failure(f"{what} has port {port}", "write one from 1 to 65535.")
    return host_and_port(read_address(what, host), port)


def read_artifacts(params: Object, version: str, architecture: str) -> list[Object]:
    artifacts = []
    for name, asset in _ASSETS.items():
        given = {key: (value or "").strip() for key, value in _ARTIFACT(f"{PREFIX}{name}", params[name] or {}).items()}
        if not asset and not any(given.values()):
            continue
        url = given["url"]
        if asset and not url and not given["src"]:
            url = f"{params['release_url'].strip().rstrip('/')}/v{version}/{asset.format(architecture=architecture)}"
        if bool(url) == bool(given["src"]):
            raise Failure(f"{PREFIX}{name} needs either url or src", "give exactly one.")
        if url and not re.fullmatch(r"https?://[^\s@]+", url):
            raise Failure(f"{PREFIX}{name} needs an https:// or http:// URL without a login", "for a file, use src.")
        # Also accept the forms that sha256sum prints and that get_url takes.
        checksum = re.fullmatch(r"(?:sha256:)?([0-9a-f]{64})(\s+\S+)?", given["sha256"].lower())
        if not checksum:
            raise Failure(
                f"{PREFIX}{name}.sha256 must be the 64 hexadecimal digits of the file's SHA-256, because it runs as "
                "root",
                f"get {url.partition('?')[0] or given['src']}, check it and run sha256sum on it.",
            )
        artifacts.append(
            {"name": name, "path": str(HOME / name), "url": url, "src": given["src"], "sha256": checksum[1]}
        )
    return artifacts


def store_of(config: Object) -> str:
    stores = ("database.external", "etcd.external", "etcd.embedded")
    return next((store for store in stores if dig(config, f"controlPlane.backingStore.{store}.enabled")), "SQLite")


def _network(what: str, text: str) -> Any:
    try:
        return ipaddress.ip_network(text.strip())
    except ValueError as error:
        raise Failure(f"{what}: {error}", "write a network such as 10.244.0.0/16.") from None


def _is_ip(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True
