"""Internal: which host names a domain covers. Names are in lower case and have no final dot."""

from __future__ import annotations

from collections.abc import Iterable


def covers(domain: str, host: str) -> bool:
    """Say whether the host is the domain or lies under it. `*.example.com` leaves out `example.com` itself."""
    return host == domain or host.endswith(f".{domain.removeprefix('*.')}")


def is_within(host: str, domains: Iterable[str]) -> bool:
    return any(covers(domain, host) for domain in domains)


def overlap(one: str, other: str) -> bool:
    """Say whether some host lies in both domains."""
    return covers(one, other) or covers(other, one)
