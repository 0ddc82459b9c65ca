"""Internal: what one tenant may serve, as admission reads it from the tenant's namespace."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from ..._core.data import dig
from ..._state.served import domains_of
from ..._systems.vcluster.serving import POLICY_SYNC
from ..fences.rules.network import MAY_WIDEN
from ..fences.rules.serving import HARMLESS_ANNOTATIONS
from ..input.serving import NODE_PORTS, balancers_of, ingress_of, is_capped_by_hand
from ..input.tenant import Tenant

IS_SERVED = "is-served"
ALLOWED_ANNOTATIONS = "allowed-annotations"


def is_among(key: str, entries: Collection[str]) -> bool:
    """Say whether an annotation's key, or its prefix with the slash, is one of the entries."""
    return key in entries or f"{key.partition('/')[0]}/" in entries


@dataclass(frozen=True)
class Limits:
    tenant: Tenant

    @property
    def domains(self) -> list[str]:
        return domains_of(self.tenant.spec)

    @property
    def ingress_class(self) -> str:
        return str(ingress_of(self.tenant.spec).get("class", ""))

    @property
    def has_own_certificates(self) -> bool:
        return bool(ingress_of(self.tenant.spec).get("own_certificates"))

    @property
    def gateway(self) -> str:
        controller = self.tenant.cluster.serving.controller
        return controller.gateway if controller else ""

    @property
    def gateway_inside(self) -> str:
        controller = self.tenant.cluster.serving.controller
        return controller.gateway_inside if controller else ""

    @property
    def balancers(self) -> int:
        return balancers_of(self.tenant.spec)

    @property
    def is_served(self) -> bool:
        """Say whether something of the host's sends requests to whatever the tenant's Services name."""
        return bool(self.domains or self.balancers)

    @property
    def may_widen(self) -> bool:
        return dig(self.tenant.spec.values, POLICY_SYNC) is True

    def allows_annotation(self, key: str) -> bool:
        return "/" not in key or is_among(key, [*HARMLESS_ANNOTATIONS, *self._more_annotations])

    def settings(self) -> dict[str, str]:
        """Return each setting by its name. An empty one is left off the namespace."""
        return {
            "domains": ",".join(self.domains),
            "ingress-class": self.ingress_class,
            "own-certificates": "true" if self.has_own_certificates else "",
            "gateway": self.gateway,
            ALLOWED_ANNOTATIONS: ",".join(self._more_annotations),
            "node-ports": "false" if self.balancers and not is_capped_by_hand(self.tenant.spec, NODE_PORTS) else "",
            IS_SERVED: "true" if self.is_served else "",
            MAY_WIDEN: "true" if self.may_widen else "",
        }

    @property
    def _more_annotations(self) -> list[str]:
        return sorted(self.tenant.spec.allowed_annotations) if self.is_served else []
