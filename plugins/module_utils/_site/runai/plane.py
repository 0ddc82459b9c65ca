"""Internal: all that a cluster must know of its control plane. The central one's is kept on the host."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field

from ..._core.errors import Failure
from ..._core.names import STATE_NAMESPACE
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.kinds import SECRET
from ..._kube.stored_object import StoredObject
from ..._systems.runai.client import Client
from ..._systems.runai.versions import is_open_source
from .registry import token_in
from .target import Target

BACKEND, COMPONENTS = "runai-backend", "runai"
CENTRAL = "runai-central"
_STORED = StoredObject(SECRET, CENTRAL, "restore it from a backup")

_PULL_SECRET, _AUTHORITY = "runai-reg-creds", "runai-ca-cert"
_MOST_RETRY_SECONDS = 600


@dataclass(frozen=True)
class Plane:
    domain: str = ""
    """The control plane's domain, which is empty in check mode while it is not known."""
    address: str = ""
    version: str = ""
    ingress_class: str = ""
    username: str = ""
    password: str = field(default="", repr=False)
    authority: str = ""
    registry_login: str = field(default="", repr=False)
    """The pull Secret's content, which is empty if the images need no login."""

    @property
    def url(self) -> str | None:
        return f"https://{self.domain}" if self.domain else None

    def client(self, run: Run, seconds: float) -> Client:
        """Return a new API client, which logs in afresh."""
        run.conceal(self.password)
        login = {
            "runai_url": self.url,
            "runai_address": self.address,
            "runai_username": self.username,
            "runai_password": self.password,
            "runai_ca_cert": self.authority,
            "timeout": max(1, round(min(seconds, _MOST_RETRY_SECONDS))),
        }
        return Client(login, run)

    def ensure_secrets(self, target: Target, namespace: str) -> None:
        """Write the pull Secret and the CA Secret, which both of Run:ai's charts look for by name."""
        target.ensure_namespace(namespace)
        if self.registry_login:
            login = {".dockerconfigjson": self.registry_login}
            target.ensure_secret(namespace, _PULL_SECRET, login, "kubernetes.io/dockerconfigjson")
        if self.authority:
            # With these labels, Run:ai copies the authority to its projects' namespaces.
            is_shared = namespace == COMPONENTS and is_open_source(self.version)
            labels = {"run.ai/cluster-wide": "true", "run.ai/name": _AUTHORITY} if is_shared else {}
            target.ensure_secret(namespace, _AUTHORITY, {"runai-ca.pem": self.authority}, labels=labels)

    def remove_unused_login(self, target: Target, namespace: str) -> None:
        """Delete the pull Secret if the release, as it is now installed, has no use for one."""
        if not self.registry_login:
            target.remove_secret(namespace, _PULL_SECRET)


def read_central(host: Kube) -> Plane | None:
    return _STORED.load(host, Plane)


def central_token(host: Kube) -> str:
    """Return the central control plane's registry token, or an empty string."""
    plane = read_central(host)
    return token_in(str(_STORED.subject), plane.registry_login) if plane else ""


def require_central(host: Kube) -> Plane:
    plane = read_central(host)
    if not plane:
        raise Failure("the host has no central Run:ai control plane", "run site.yml with runai_enabled: true first.")
    return plane


def publish_central(host: Target, plane: Plane) -> None:
    host.ensure_secret(STATE_NAMESPACE, CENTRAL, _STORED.format.stamped(asdict(plane)))


def withdraw_central(host: Kube, run: Run) -> None:
    _STORED.remove(host, run)
