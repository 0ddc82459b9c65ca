"""Looks into a Run:ai stand-in from outside, and makes it misbehave. Needs only the standard library."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

FAULTS = {
    "unavailable": "answers 503",
    "forbidden": "answers 403",
    "html": "answers with an ingress controller's 502 page",
    "html_200": "answers with a web page",
    "html_302": "answers with a redirect",
    "html_404": "answers with an ingress controller's 404 page",
    "expire_tokens": "lets every token, bootstrap tokens too, expire just before the request",
    "ignore": "answers 204 and does nothing",
    "lose_reply": "does the work and drops the connection",
    "hang": "does the work and never answers",
}


@dataclass
class RunaiHandle:
    ask: Callable[..., Any]
    domain: str
    username: str = ""
    password: str = ""
    client_id: str = ""
    client_secret: str = ""

    @property
    def url(self) -> str:
        return f"https://{self.domain}"

    def requests(self) -> list[tuple[str, str, int]]:
        """The method, path and status of each, oldest first. The status of a lost reply is 0."""
        return [(method, path, status) for method, path, status in self.ask("requests")]

    def state(self) -> dict[str, list[dict[str, Any]]]:
        """Its clusters, departments, projects, nodepools, accessRules, workloads and datavolumes."""
        return dict(self.ask("state"))

    def fill(self, project: str, name: str, table: str = "workloads") -> None:
        """Give a project one of the workloads or datavolumes that its researchers make."""
        self.ask("fill", {"table": table, "project": project, "name": name})

    def become(self, version: str) -> None:
        """Answer as this version does. A control plane without a chart starts as 2.26."""
        self.ask("become", {"version": version})

    def disable(self, role: str) -> None:
        self.ask("disable", {"role": role})

    def connect(self, uuid: str) -> None:
        """Count a cluster as connected, although its components are not installed."""
        self.ask("connect", {"uuid": uuid})

    def secrets(self) -> list[str]:
        """Every token that it has issued, and its clusters' client secrets."""
        return list(self.ask("secrets"))

    def inject(self, fault: str, *, method: str = "*", path: str = "*", times: int = 1) -> None:
        """Let the next requests that match these shell patterns meet a fault. With times=-1, all until `heal`."""
        if fault not in FAULTS:
            raise ValueError(f"{fault} is none of {', '.join(FAULTS)}")
        self.ask("inject", {"kind": fault, "method": method, "path": path, "times": times})

    def heal(self) -> None:
        self.ask("heal")
