"""Internal: what a task installs, which is a Helm release or an Argo CD Application."""

from __future__ import annotations

from dataclasses import dataclass, field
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
    from .kept_tracker import KeptTracker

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
    objects: Callable[[], list[Object]]
    """The objects that it deploys, each with at least its apiVersion, kind and name."""
    running_hooks: list[Object] = field(default_factory=list)
    """The objects of the hook that Helm is waiting for."""
    is_past_objects: bool = False
    """Whether that hook runs after the objects were written."""


class Child(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def namespace(self) -> str:
        """Return the namespace of the release or the Application itself."""

    @property
    def destination(self) -> str:
        """Return the namespace that the child's objects go to."""

    @property
    def digest(self) -> str: ...

    @property
    def subject(self) -> Subject: ...

    def view(self, helm: Helm) -> Object:
        """Return the wanted state, for a diff against Installed.view. Refuse a definition that cannot work."""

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
        tracker: KeptTracker,
    ) -> None:
        """Install or upgrade the child. Accepted drift stays, and so does every object that holds data."""
