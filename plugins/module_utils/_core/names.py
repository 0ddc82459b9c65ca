"""Internal: the names that this collection puts in a cluster, and the rules that names follow."""

from __future__ import annotations

import re
from collections.abc import Mapping

from .errors import Failure

DOMAIN = "gpufleet.io"
MANAGER = "gpufleet.tenancy"
MANAGED_BY_LABEL = "app.kubernetes.io/managed-by"
SYNCED_LABEL = "vcluster.loft.sh/managed-by"
OURS = {MANAGED_BY_LABEL: MANAGER}
TENANT_LABEL = f"{DOMAIN}/tenant"
SHARED_LABEL = f"{DOMAIN}/shared"
CONTROL_PLANES = f"{DOMAIN}/control-planes"
HELD_LABEL = f"{DOMAIN}/held"
ARCHIVE_LABEL = f"{DOMAIN}/archive"
"""Marks our records of the past, which pile up and which only usage.yml reads."""
ACCEPTED_LABEL = f"{DOMAIN}/accepted"
STATE_NAMESPACE = "gpufleet-system"

_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_DNS_NAME = rf"{_DNS_LABEL}(\.{_DNS_LABEL})*"
_LABEL_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
# A taint and not a cordon: DaemonSet pods ignore a cordon, and an operator may have set one for other reasons.
RELEASING_TAINT = f"{DOMAIN}/releasing"
CORDONED = f"{DOMAIN}/cordoned-for-removal"
SETTING = f"{DOMAIN}/"
"""The prefix of the namespace annotations that the admission rules read."""


def check_dns_label(what: str, name: str, *, longest: int = 63) -> str:
    return _check(what, name, _DNS_LABEL, longest, "lower-case letters, digits and inner hyphens")


def check_dns_name(what: str, name: str, *, longest: int = 253) -> str:
    return _check(what, name, _DNS_NAME, longest, "lower-case letters, digits, and inner hyphens and dots")


def check_label_key(what: str, key: str) -> str:
    return _check(what, key, rf"({_DNS_NAME}/)?{_LABEL_WORD}", 317, "a Kubernetes label key such as example.com/pool")


def checked_labels(what: str, labels: Mapping[str, object]) -> dict[str, str]:
    """Check labels and return their values as text, even those that YAML read as a boolean or a whole number."""
    checked = {}
    for key, value in labels.items():
        if not isinstance(value, (str, int)):
            raise Failure(f"{what}.{key} is {value!r}", "quote it.")
        text = str(value).lower() if isinstance(value, bool) else str(value)
        allowed = "letters, digits, and inner hyphens, dots and underscores"
        checked[check_label_key(what, key)] = _check(f"{what}.{key}", text, f"({_LABEL_WORD})?", 63, allowed)
    return checked


def host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _check(what: str, name: str, pattern: str, longest: int, allowed: str) -> str:
    if len(name) > longest:
        raise Failure(f"{what} '{name[:80]}' has {len(name)} characters", f"shorten it to {longest} or fewer.")
    if not re.fullmatch(pattern, name):
        raise Failure(f"{what} {name!r} is not a valid name", f"use {allowed}.")
    return name
