"""Internal: which tenants may join the fabric only under its management keys."""

from __future__ import annotations

from ..._kube.client import Kube
from ..._state.tenant_record import read_record
from ..input.tenant import Tenant


def needs_keys(tenant: Tenant) -> bool:
    """Say whether somebody who is not trusted is root on the tenant's machines."""
    return tenant.is_private and not tenant.spec["trusted"]


def comes_to_need_keys(kube: Kube, tenant: Tenant) -> bool:
    """Say whether this run takes the trust from a private tenant."""
    stored = read_record(kube, tenant.name) if needs_keys(tenant) else None
    return bool(stored and stored.spec.get("trusted"))
