"""Internal: the evasions of a tenant's domains and network, and names that the wrong party serves."""

from __future__ import annotations

from collections.abc import Iterator

from ..._core.data import Object, dig
from ..._core.domains import is_within
from ..._core.errors import listed, shown
from ..._core.names import SYNCED_LABEL
from ..._core.pki import names_in
from ..._kube.client import Kube
from ..._kube.kinds import INGRESS, NETWORK_POLICY, SECRET, SERVICE
from ..._kube.objects import secret_data
from ..._state.claim import Claims
from ..._tenant.input.tenant import Tenant
from ..._tenant.serving.excess import copies_of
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
        if not limits.has_own_certificates:
            evasions["a certificate of its own"] = ingress(tls=[{"hosts": [own_host], "secretName": _NAME}])
    if limits.is_served:
        outside = {"type": "ExternalName", "externalName": f"{_OTHER}.invalid"}
        evasions["a Service that leads outside"] = SERVICE.new(_NAME, tenant.namespace, spec=outside)
    return evasions


def check_domains(kube: Kube, tenant: Tenant, claims: Claims) -> Iterator[Result]:
    """Check that nobody else serves a name in the tenant's domains, and that its certificates have no other names."""
    limits = Limits(tenant)
    if not (domains := limits.domains):
        return
    if found := list(collisions(kube, domains, claims)):
        fix = "Move that name, or take the domain out of tenant_ingress."
        yield failed("domains", tenant.name, f"It owns {listed(found, 3)}.", fix)
    if faults := list(_certificate_faults(kube, limits)):
        fix = "Have it replace that certificate, or onboard it without tenant_ingress.own_certificates."
        yield failed("domains", tenant.name, f"The certificate in {listed(faults, 3)}.", fix)
    if not found and not faults:
        yield passed("domains", tenant.name, f"Nobody else serves a name in {', '.join(domains)}.")


def _certificate_faults(kube: Kube, limits: Limits) -> Iterator[str]:
    """Yield a phrase for each certificate of its Ingresses that the controller could present for another's host."""
    entries = (entry for each in copies_of(kube, INGRESS, limits) for entry in dig(each, "spec.tls", []))
    for name in sorted({entry["secretName"] for entry in entries if "secretName" in entry}):
        cert = secret_data(kube.get(SECRET, name, limits.tenant.namespace)).get("tls.crt")
        names = names_in(cert) if cert else set()
        if names is None:
            yield f"Secret {name} cannot be read"
            continue
        # Traefik joins a certificate's names with commas, and splits them again. A name without a dot is nobody's.
        hosts = {host for each in names for host in each.split(",") if "." in host}
        if foreign := sorted(host for host in hosts if not is_within(host, limits.domains)):
            yield f"Secret {name} is for {shown(foreign[0])}, outside its domains"
