"""One control plane: its data, logins and tokens, the faults that await it, and what it has served."""

import secrets
import ssl
import time
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from ..objects import now
from .store import Refusal, Store

TOKEN_SECONDS = 3600
BOOTSTRAP_SECONDS = 7200


@dataclass
class Fault:
    kind: str
    method: str
    path: str
    times: int


@dataclass(frozen=True)
class Agent:
    """The running components of a cluster."""

    domain: str
    uid: str
    credential: str
    """The client secret of version 2, or the bootstrap token of version 3."""
    revision: str


@dataclass
class Plane:
    domain: str = ""
    context: ssl.SSLContext | None = None
    available: bool = False
    users: dict[str, str] = field(default_factory=dict)
    service_accounts: dict[str, str] = field(default_factory=dict)
    store: Store = field(default_factory=Store)
    tokens: dict[str, float] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    served: list[tuple[str, str, int]] = field(default_factory=list)
    version: str = "2.26.0"
    bootstrap_tokens: dict[str, tuple[str, float]] = field(default_factory=dict)
    """Each with its cluster and its end."""
    admitted: set[Agent] = field(default_factory=set)

    @property
    def is_version_3(self) -> bool:
        return self.version.startswith("3.")

    def issue_bootstrap_token(self, cluster: str) -> str:
        token = f"eyJ{secrets.token_urlsafe(32)}"
        self.bootstrap_tokens[token] = (
            self.store.item("clusters", cluster)["uuid"],
            time.monotonic() + BOOTSTRAP_SECONDS,
        )
        return token

    def issue_token(self, grant: object, name: object, secret: object) -> str:
        accounts = {"password": self.users, "client_credentials": self.service_accounts}.get(str(grant), {})
        if not secret or accounts.get(str(name)) != secret:
            raise Refusal(400, "Invalid credentials.")
        token = f"eyJ{secrets.token_urlsafe(32)}"
        self.tokens[token] = time.monotonic() + TOKEN_SECONDS
        return token

    def authenticate(self, header: str) -> None:
        scheme, _, token = header.partition(" ")
        if scheme != "Bearer" or token not in self.tokens:
            raise Refusal(401, "Issuer is not familiar.")
        if self.tokens[token] <= time.monotonic():
            raise Refusal(401, "Token is expired.")

    def expire_tokens(self) -> None:
        self.tokens = dict.fromkeys(self.tokens, 0)
        self.bootstrap_tokens = {token: (cluster, 0) for token, (cluster, _) in self.bootstrap_tokens.items()}

    def take_fault(self, method: str, path: str) -> str | None:
        for fault in self.faults:
            if fault.times and fnmatchcase(method, fault.method) and fnmatchcase(path, fault.path):
                fault.times -= 1
                return fault.kind
        return None

    def notice(self, agents: list[Agent]) -> None:
        # Each revision of a release logs in once, in its hooks, and then has credentials that last.
        self.admitted = {agent for agent in agents if agent in self.admitted or self._may_log_in(agent)}
        for uid, cluster in self.store.tables["clusters"].items():
            if any((agent.domain, agent.uid) == (self.domain, uid) for agent in self.admitted):
                cluster |= {"status": {"state": "Connected"}, "lastLiveness": now()}
            elif cluster["lastLiveness"]:
                cluster["status"] = {"state": "Disconnected"}

    def _may_log_in(self, agent: Agent) -> bool:
        cluster, end = self.bootstrap_tokens.get(agent.credential, ("", 0))
        is_fresh = cluster == agent.uid and end > time.monotonic()
        return is_fresh or self.store.client_secrets.get(agent.uid) == agent.credential


class Installed:
    """What is installed in the host and in all tenants, by the uid of its Deployment."""

    def __init__(self) -> None:
        self.databases: dict[str, Plane] = {}
        """Also those whose tenant is stopped."""
        self.planes: dict[str, Plane] = {}
        self.agents: dict[str, Agent] = {}

    def plane_at(self, domain: str | None) -> Plane | None:
        """Of several claims to one name, the oldest wins."""
        plane = next((plane for plane in self.planes.values() if plane.domain == domain and plane.context), None)
        if plane:
            plane.notice(list(self.agents.values()))
        return plane

    def connect_agents(self) -> None:
        for plane in self.planes.values():
            plane.notice(list(self.agents.values()))


INSTALLED = Installed()
