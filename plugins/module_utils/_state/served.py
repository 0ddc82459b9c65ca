"""Internal: the names that a tenant's spec puts into its claim, and who owns a name that the site wants."""

from __future__ import annotations

import re

from .._core.data import dig
from .._core.domains import covers, overlap
from .._core.errors import Failure
from .claim import Claims
from .spec import TenantSpec


def domains_of(spec: TenantSpec) -> list[str]:
    return [] if spec.isolation == "private" else sorted(dig(spec.ingress, "domains", []))


def hosts_of(spec: TenantSpec) -> list[str]:
    """Return the names, but not the addresses, under which the tenant's API and its Run:ai are reached."""
    given = (dig(spec.expose, "host"), *map(spec.runai_settings.get, ("domain", "cluster_domain")))
    names = {str(each).strip().lower().removeprefix("https://").rstrip("/.") for each in given if each}
    return sorted(name for name in names if not re.fullmatch(r"[0-9.]*|.*:.*", name))


def check_no_tenant_owns(claims: Claims, what: str, name: str, *, with_subdomains: bool = False) -> None:
    """Refuse a name for one of the site's own services if a tenant could answer requests for it."""
    for tenant, claim in claims.items():
        for domain in claim.domains:
            if overlap(domain, name) if with_subdomains else covers(domain, name):
                raise Failure(
                    f"{what} is {name}, and tenant {tenant} owns {domain}",
                    f"choose another name, or first take that domain out of {tenant}'s tenant_ingress.",
                )
