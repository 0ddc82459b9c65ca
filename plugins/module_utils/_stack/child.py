"""Internal: what a task installs, which is a Helm release or an Argo CD Application."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Callable, Protocol

from .._core.data import Object
from .._core.names import DOMAIN
from .._core.run import Deadline, Subject
from .._helm.filled import IsAccepted
from .._helm.program import Helm
from .._kube.client import Kube
from .accepted import Drift
from .health import Gate
from .preview import Preview

if TYPE_CHECKING:
    from .keeper import Keeper

OWNER_LABEL = f"{DOMAIN}/stack"
DEFINITION_LABEL = f"{DOMAIN}/stack-definition"
"""A digest of the rendered definition. It is written with the child, so a killed run cannot leave it wrong."""


@dataclass(frozen=True)
class Installed:
    """A child as the cluster has it."""

    labels: dict[str, str]
    fault: str
    """Why it must be deployed again although its definition is the same, if it must."""
    gates: list[Gate]
    namespaces: set[str]
    view: Callable[[], Object]
    drift: Callable[[], list[Drift]]


class Child(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def namespace(self) -> str:
        """Where the release or the Application is."""

    @property
    def destination(self) -> str:
        """Where its objects go."""

    @property
    def digest(self) -> str: ...

    @property
    def subject(self) -> Subject: ...

    def view(self, helm: Helm) -> Object:
        """What it should be, for a diff against Installed.view. Refuses a definition that cannot work."""

    def observe(self, kube: Kube) -> Installed | None: ...

    def preview(self, kube: Kube, helm: Helm) -> Preview | None:
        """Find what a deployment would do to its objects, or return None if that cannot be known yet."""

    def deploy(
        self,
        kube: Kube,
        helm: Helm,
        labels: dict[str, str],
        deadline: Deadline,
        *,
        retry: bool,
        is_accepted: IsAccepted,
        keeper: Keeper,
    ) -> None:
        """Install or upgrade it. Accepted drift stays, and so does every object that holds data."""
