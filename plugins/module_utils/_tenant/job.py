"""Internal: what the layers of one tenant share during a run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from .._core.data import Object
from .._core.errors import Failure, suggestion
from .._core.names import HELD_LABEL, TENANT_LABEL
from .._core.run import Deadline, Run
from .._helm.program import Helm
from .._kube.client import Kube
from .._kube.kinds import NODE
from .._kube.objects import labels_of, name_of
from .._state.claim import Claim
from .._state.hold import Hold, set_aside
from .._state.ledger import Ledger
from .._state.spec import TenantSpec
from .._state.tenant_record import Record
from .._systems.vcluster.access import Access
from .._systems.vcluster.install import Installed
from .input.request import TenantRequest
from .input.tenant import Tenant
from .remote_steps import RemoteSteps

if TYPE_CHECKING:
    from .hardware.chooser import Chooser, Outcome
    from .layer import Layer
    from .turn import Turn


@dataclass
class Job:
    """The context of one pass over one tenant, which is either a rehearsal or the real run."""

    kube: Kube
    run: Run
    remote: RemoteSteps
    request: TenantRequest
    ledger: Ledger
    deadline: Deadline

    @property
    def name(self) -> str:
        return self.request.name


@dataclass
class Onboarding(Job):
    """The context of an onboarding. Fields after `record` are filled in during the run, for later layers to read."""

    layers: Sequence[Layer]
    tenant: Tenant
    stored: Record | None
    record: Record
    paused_by: str = ""
    may_wake: bool = False
    turn: Turn | None = None
    """What the plan says. Only a pass that has one chooses nodes by number."""
    chooser: Chooser | None = None
    choice: Outcome | None = None
    kept_for_control_planes: list[str] = field(default_factory=list)
    held: Claim = field(init=False)
    """The claim in the ledger right now. During a change it covers both the old and the new resources."""
    wanted: Claim = field(init=False)
    helm: Helm = field(init=False)
    """The Helm client, which acts on the host at first, and then on the tenant's own cluster."""
    installed: Installed = field(init=False)
    access: Access = field(init=False)
    inside: Kube | None = None
    """The client of its own API, from the first layer's `ensure_inside` to the last one's `publish`."""
    stacks: Object = field(default_factory=dict)
    login: Object | None = None

    @property
    def spec(self) -> TenantSpec:
        return self.tenant.spec

    @cached_property
    def host_nodes(self) -> list[Object]:
        """Return the Nodes that a dedicated tenant asks for, without those that are set aside."""
        return [self._host_node(name) for name in self._asked_nodes if name not in self.set_aside]

    @cached_property
    def set_aside(self) -> set[str]:
        """Return the tenant's nodes that are held, or are about to be. The ledger is read only if a Node looks so."""
        marks = map(labels_of, self._asked_nodes.values())
        if all(TENANT_LABEL in labels and HELD_LABEL not in labels for labels in marks):
            return set()
        claim = self.ledger.claims().get(self.name)
        # Nobody has named a chosen node, so its absence is no mistake in the inventory.
        gone = [name for name in claim.nodes if not self._asked_nodes.get(name)] if claim and self.record.chosen else []
        return set_aside(claim, {**dict.fromkeys(gone, Hold()), **self.ledger.holds()}) & self._asked_nodes.keys()

    @cached_property
    def _asked_nodes(self) -> dict[str, Object | None]:
        return {} if self.tenant.is_private else {name: self.kube.get(NODE, name) for name in self.spec.nodes}

    def _host_node(self, name: str) -> Object:
        if node := self._asked_nodes[name]:
            return node
        nearest = suggestion(name, map(name_of, self.kube.find(NODE)))
        raise Failure(f"tenant_nodes has {name}, which is not a node of the host", f"join it or remove it. {nearest}")


@dataclass
class Offboarding(Job):
    """The context of an offboarding. It has no spec: a removal reads no variables and must work without a record."""

    helm: Helm
    claim: Claim | None
    namespace: Object | None
    owns_namespace: bool
    freed_nodes: list[str] = field(default_factory=list)
