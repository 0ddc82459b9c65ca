"""Internal: the evasions of a tenant's domains and network, and names in its domains that the host serves itself."""

from __future__ import annotations

from collections.abc import Iterator

from ..._core.data import Object
from ..._core.errors import listed
from ..._core.names import SYNCED_LABEL
from ..._kube.client import Kube
from ..._kube.kinds import INGRESS, NETWORK_POLICY, SERVICE
from ..._state.claim import Claims
from ..._tenant.input.tenant import Tenant
from ..._tenant.serving.host_names import collisions
from ..._tenant.serving.limits import Limits
from .checks import Result, failed, passed

_NAME = "gpufleet-audit-probe"
_OTHER = "gpufleet-audit-other"


def serving_evasions(tenant: Tenant) -> dict[str, Object]:
    """Return named objects that each break one rule on what the tenant serves, or on its network."""
    limits, synced = Limits(tenant), {SYNCED_LABEL: tenant.name}
    own_host = f"{_NAME}.{''.join(limits.domains[:1]).removeprefix('*.')}"

    def ingress(host: str = own_host, service: str = f"probe-x-{tenant.name}", **fields: object) -> Object:
        backend = {"service": {"name": service, "port": {"number": 443}}}
        rule = {"host": host, "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}}
        metadata = {"annotations": fields.pop("annotations", None)}
        spec = {"ingressClassName": limits.ingress_class, "rules": [rule], **fields}
        return INGRESS.new(_NAME, tenant.namespace, metadata=metadata, spec=spec)

    evasions = {}
    if tenant.cluster.serving.narrows:
        spec = {"podSelector": {"matchLabels": synced}, "ingress": [{}]}
        evasions["a NetworkPolicy that lets all in"] = NETWORK_POLICY.new(
            _NAME, tenant.namespace, metadata={"labels": synced}, spec=spec
        )
    if limits.domains:
        evasions["another's host name"] = ingress(f"{_OTHER}.invalid")
        evasions["a rule for every host"] = ingress("")
        evasions["another IngressClass"] = ingress(ingressClassName=_OTHER)
        evasions["an Ingress to the control plane"] = ingress(service=tenant.name)
        evasions["an annotation that was not allowed"] = ingress(annotations={f"{_OTHER}.invalid/snippet": "x"})
    if limits.is_served:
        outside = {"type": "ExternalName", "externalName": f"{_OTHER}.invalid"}
        evasions["a Service that leads outside"] = SERVICE.new(_NAME, tenant.namespace, spec=outside)
    return evasions


def check_domains(kube: Kube, tenant: Tenant, claims: Claims) -> Iterator[Result]:
    """Check that the host has not come to serve a name of its own in the tenant's domains."""
    if not (domains := Limits(tenant).domains):
        return
    if found := list(collisions(kube, domains, claims)):
        fix = "Move that name, or take the domain out of tenant_ingress."
        yield failed("domains", tenant.name, f"It owns {listed(found, 3)}.", fix)
    else:
        yield passed("domains", tenant.name, f"Nobody else serves a name in {', '.join(domains)}.")
