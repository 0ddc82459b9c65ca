"""Internal: a token that expires, of an account inside the tenant's cluster. Deleting the account revokes it."""

from __future__ import annotations

import re
import time

from ..._core.data import dig
from ..._core.effects import REVOKES, Effect
from ..._core.errors import Failure, shown
from ..._core.names import DOMAIN, OURS
from ..._core.run import Run, Subject
from ..._kube.client import Kube
from ..._kube.ensure import ensure_applied, ensure_deleted
from ..._kube.kinds import CLUSTER_ROLE, CLUSTER_ROLE_BINDING, SERVICE_ACCOUNT
from ..._kube.objects import annotations_of, token_claims
from ..._state.spec import TenantSpec

ACCOUNT, ACCOUNT_NAMESPACE = "gpufleet-login", "kube-system"
TERMS = f"{DOMAIN}/terms"
DEFAULT_LIFETIME = "30d"
ALL_TOKENS = Effect(REVOKES, "every token that was handed out")
_SECONDS = {"m": 60, "h": 3600, "d": 86400}
_SHORTEST, _LONGEST = 600, 365 * 86400


def read_lifetime(what: str, value: object) -> str:
    """Parse a token lifetime. "none" turns tokens off, since a blank survey answer keeps the stored value."""
    lifetime = str(value).strip().lower().replace(" ", "")
    if lifetime in ("none", "0", "false"):
        return "none"
    if not re.fullmatch(r"[0-9]{1,9}[mhd]", lifetime) or not _SHORTEST <= _seconds(lifetime) <= _LONGEST:
        raise Failure(f"{what} is {shown(value)}", "write from 10m to 365d, like 12h or 30d, or none.")
    return lifetime


def wants_token(spec: TenantSpec) -> bool:
    """Say whether the tenant gets a token, which it does by default wherever its API can be reached."""
    return _lifetime(spec) != "none"


def demands_token(spec: TenantSpec) -> bool:
    """Say whether the operator asked for a token, so that a run which can issue none must be refused."""
    return bool(spec.token_lifetime) and wants_token(spec)


def revoke_token(inside: Kube, run: Run, spec: TenantSpec) -> None:
    """Revoke every token that was issued with another role, lifetime or serial than the spec's."""
    account = inside.get(SERVICE_ACCOUNT, ACCOUNT, ACCOUNT_NAMESPACE)
    if account and annotations_of(account).get(TERMS) != terms(spec):
        ensure_deleted(inside, run, CLUSTER_ROLE_BINDING, inside.get(CLUSTER_ROLE_BINDING, ACCOUNT))
        with run.noting(lambda _change: [ALL_TOKENS]):
            ensure_deleted(inside, run, SERVICE_ACCOUNT, account)


def ensure_token(inside: Kube, run: Run, spec: TenantSpec, issued: str) -> str | None:
    """Return the issued token while a third of its life is left, or else a new one (None in check mode)."""
    if not inside.get(CLUSTER_ROLE, spec.token_role):
        # A Stack that is only planned may bring the role.
        run.leave_open(CLUSTER_ROLE.describe(spec.token_role))
        if not run.check_mode:
            raise Failure(
                f"tenant_token_role is {spec.token_role}, and its cluster has no such ClusterRole", "correct it."
            )
    metadata = {"labels": OURS, "annotations": {TERMS: terms(spec)}}
    ensure_applied(inside, run, SERVICE_ACCOUNT, SERVICE_ACCOUNT.new(ACCOUNT, ACCOUNT_NAMESPACE, metadata=metadata))
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": spec.token_role}
    bound = inside.get(CLUSTER_ROLE_BINDING, ACCOUNT)
    if bound and bound["roleRef"] != role:
        ensure_deleted(inside, run, CLUSTER_ROLE_BINDING, bound)
    subjects = [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": ACCOUNT_NAMESPACE}]
    binding = CLUSTER_ROLE_BINDING.new(ACCOUNT, metadata={"labels": OURS}, roleRef=role, subjects=subjects)
    ensure_applied(inside, run, CLUSTER_ROLE_BINDING, binding)

    account = inside.get(SERVICE_ACCOUNT, ACCOUNT, ACCOUNT_NAMESPACE)
    if annotations_of(account).get(TERMS) == terms(spec) and is_fresh(issued, dig(account, "metadata.uid")):
        return issued
    if not run.change(
        Subject("token", ACCOUNT, f"token of {SERVICE_ACCOUNT.describe(ACCOUNT, ACCOUNT_NAMESPACE)}"),
        None,
        {"terms": terms(spec)},
    ):
        return None
    request = {"spec": {"expirationSeconds": _seconds(_lifetime(spec))}}
    token: str = inside.request("POST", f"{SERVICE_ACCOUNT.path(ACCOUNT_NAMESPACE, ACCOUNT)}/token", request)["status"][
        "token"
    ]
    run.conceal(token)
    return token


def is_fresh(token: str, account_uid: str) -> bool:
    claims = token_claims(token)
    is_of_account = dig(claims.get("kubernetes.io"), "serviceaccount.uid") == account_uid
    return bool(is_of_account and claims["exp"] - time.time() > (claims["exp"] - claims["iat"]) / 3)


def terms(spec: TenantSpec) -> str:
    return f"{spec.token_role} for {_lifetime(spec)}, serial {spec.token_serial}"


def _lifetime(spec: TenantSpec) -> str:
    return spec.token_lifetime or DEFAULT_LIFETIME


def _seconds(lifetime: str) -> int:
    return int(lifetime[:-1]) * _SECONDS[lifetime[-1]]
