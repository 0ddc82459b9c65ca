"""Internal: the Secrets and objects of the central part."""

from __future__ import annotations

from ..._core import pki
from ..._core.data import Object
from ..._core.names import CONTROL_PLANES
from ..._kube.client import Kube
from ..._kube.kinds import VOLUME_CLAIM
from ..._systems.gpu_operator.health import PRESENT
from ..installer.variables import RoleVariables
from .central_config import STORE, STORE_DATA, STORE_HOST, STORE_PORT, nginx_config, proxy_config, store_config
from .keys import Keys, read_secret
from .nginx import CONFIG, PUBLIC_PORT, SECRETS, USERINFO_NAME, USERINFO_PORT
from .objects import DRAINING, Workload
from .part import Part, certificates, files_of, kept_pair
from .settings import CENTRAL, provider_of

_PROXY_IMAGE = "quay.io/oauth2-proxy/oauth2-proxy"
# A local volume ties the store to its first node, which no tenant could then be given.
_AWAY_FROM_TENANTS = [
    {"weight": 100, "preference": {"matchExpressions": [{"key": key, "operator": operator}]}}
    for key, operator in ((CONTROL_PLANES, "Exists"), (PRESENT, "DoesNotExist"))
]


def central_part(kube: Kube, settings: RoleVariables, keys: Keys) -> Part:
    gateway = Workload(settings, CENTRAL, CENTRAL, settings["node_selector"])
    is_bundled = not settings["store_url"]
    store_secret = _store_secret(kube, keys) if is_bundled else {}
    secret = {
        **certificates(kube, CENTRAL, keys, settings.values, [settings["host"]], CENTRAL, [USERINFO_NAME]),
        "client-secret": settings["client_secret"],
        "cookie-secret": keys.cookie_secret,
        "provider-ca.crt": provider_of(settings).ca_cert,
        "store-ca.crt": store_secret["store.crt"] if is_bundled else settings["store_ca_cert"],
        "store-password": keys.store_password if is_bundled else settings["store_password"],
    }
    files = {"nginx.conf": nginx_config(settings), "oauth2-proxy.cfg": proxy_config(settings)}
    service = gateway.service(
        settings["expose"],
        settings["service_annotations"],
        https=(settings["port"], PUBLIC_PORT),
        userinfo=(settings["userinfo_port"], USERINFO_PORT),
    )
    tasks = {
        "store": _store(gateway, keys, store_secret) if is_bundled else [],
        "gateway": [*gateway.replicated(files, secret, _proxy(gateway)), service],
    }
    return Part(CENTRAL, "central.yaml", {CENTRAL: secret, STORE: store_secret}, tasks)


def _proxy(gateway: Workload) -> Object:
    password = {"secretKeyRef": {"name": CENTRAL, "key": "store-password"}}
    env: list[Object] = [{"name": "OAUTH2_PROXY_REDIS_PASSWORD", "valueFrom": password}]
    if gateway.settings["logout_url"] and provider_of(gateway.settings).ca_cert:
        # The call that logs out at the provider ignores provider_ca_files.
        env.append({"name": "SSL_CERT_FILE", "value": f"{SECRETS}/provider-ca.crt"})
    image, command = f"{_PROXY_IMAGE}:v{gateway.settings['version']}", f"--config={CONFIG}/oauth2-proxy.cfg"
    return gateway.container("oauth2-proxy", image, ["oauth2-proxy", command], env=env, **DRAINING)


def _store_secret(kube: Kube, keys: Keys) -> dict[str, str]:
    """Return the store's certificate and key. It is self-signed, so that a new CA does not restart the store."""
    kept = kept_pair(read_secret(kube, CENTRAL, STORE), "store")
    return files_of("store", pki.leaf(kept, f"{STORE} {keys.store_serial}", [STORE_HOST, "localhost"], None))


def _store(gateway: Workload, keys: Keys, secret: dict[str, str]) -> list[Object]:
    settings = gateway.settings
    store = Workload(settings, CENTRAL, STORE, gateway.node_selector)
    container = store.container(
        "valkey",
        settings["store_image"],
        ["valkey-server", f"{CONFIG}/valkey.conf"],
        {"name": "data", "mountPath": STORE_DATA},
        readinessProbe={"tcpSocket": {"port": STORE_PORT}, "periodSeconds": 2},
    )
    pod = {
        "containers": [container],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": STORE}}],
        "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": _AWAY_FROM_TENANTS}},
    }
    claim = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
        **({"storageClassName": settings["storage_class"]} if settings["storage_class"] else {}),
    }
    files = {"valkey.conf": store_config(keys.store_password)}
    return [
        gateway.only_way_to(STORE, CENTRAL, store.labels),
        VOLUME_CLAIM.new(STORE, CENTRAL, spec=claim),
        *store.deployed(files, secret, pod, replicas=1, strategy={"type": "Recreate"}),
        store.service("cluster_ip", {}, store=(STORE_PORT, STORE_PORT)),
    ]
