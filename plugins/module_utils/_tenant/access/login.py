"""Internal: the kubeconfig for a tenant's people, in place of the administrator's."""

from __future__ import annotations

import contextlib
import time

from ..._core.data import Object, dig
from ..._core.errors import counted
from ..._core.input import whole_number
from ..._core.names import OURS
from ..._core.run import HIDDEN, Deadline, Run
from ..._kube.client import Kube
from ..._kube.ensure import ensure_applied, ensure_deleted
from ..._kube.kinds import SECRET
from ..._kube.kubeconfig_file import kubeconfig_text
from ..._kube.objects import encoded, token_claims
from ..._state.spec import TenantSpec
from ..._systems.vcluster.access import Access, config_in, may_reach
from ..._systems.vcluster.headroom import room_for_our_writes
from ..._systems.vcluster.oidc import kubelogin_user, word
from ..checks import ACCESS, Check
from ..input.request import TenantRequest
from ..input.tenant import Tenant
from ..job import Offboarding, Onboarding
from ..layer import Evidence, Layer
from .authentication import remove_authentication
from .kubeconfig_file import deliver_file, login_command, login_path, remove_own_file
from .token import demands_token, ensure_token, read_lifetime, wants_token

EXPIRY = Check("expiry", "medium", "No certificate or token is about to expire")


class Login(Layer):
    variables = {"token_lifetime": read_lifetime, "token_role": word, "token_serial": whole_number}
    audit = ACCESS
    audit_by_kind = {"token": EXPIRY}

    def needs_api(self, spec: TenantSpec) -> bool:
        return demands_token(spec)

    def publish(self, job: Onboarding) -> None:
        job.login = ensure_login(job.kube, job.run, job.request, job.tenant, job.access, job.inside)

    def remove(self, job: Offboarding) -> None:
        """Delete the kubeconfig files first, while the cluster's CA still proves that they are this host's."""
        for path in (job.request.kubeconfig_path, login_path(job.request)) if job.claim or job.owns_namespace else ():
            remove_own_file(job.kube, job.run, job.request, path)

    def evidence_inside(self, job: Onboarding) -> Evidence:
        groups = counted(len({*job.spec.admin_groups, *job.spec.viewer_groups}), "group")
        ways = {"oidc": "OIDC", "token": "an expiring token", None: "a certificate only"}
        return {ACCESS: f"It binds {groups} as declared, and logs in with {ways[dig(job.login, 'method')]}."}


def login_secret(name: str) -> str:
    return f"{name}-login"


def ensure_login(
    kube: Kube, run: Run, request: TenantRequest, tenant: Tenant, access: Access, inside: Kube | None
) -> Object | None:
    """Publish or remove the login kubeconfig. Return how the tenant's users log in, or None if they cannot."""
    provider, name, path = tenant.cluster.oidc, login_secret(tenant.name), login_path(request)
    published = kube.get(SECRET, name, tenant.namespace)
    if not provider and access.is_ready:
        remove_authentication(kube, run, tenant)
    if not provider and not wants_token(tenant.spec):
        remove_own_file(kube, run, request, path)
        ensure_deleted(kube, run, SECRET, published)
        return None
    if not provider and not access.is_reachable and (access.is_ready or not may_reach(tenant.cluster)):
        return None

    user = kubelogin_user(provider) if provider else _token_user(inside, run, tenant, _token_in(published))
    if user and access.kubeconfig:
        kubeconfig = {**access.kubeconfig, "users": [{"name": tenant.name, "user": user}]}
        data = encoded({"config": kubeconfig_text(kubeconfig)})
        room = room_for_our_writes(kube, tenant.name, tenant.namespace, Deadline(request.settings["timeout"]))
        with contextlib.nullcontext() if published or run.check_mode else room:
            ensure_applied(kube, run, SECRET, SECRET.new(name, tenant.namespace, metadata={"labels": OURS}, data=data))
        deliver_file(kube, run, request, path, kubeconfig)
    elif run.check_mode and not published and request.settings["wait"]:
        run.change(SECRET.subject(name, tenant.namespace), None, {"config": HIDDEN})
    expires = token_claims(dig(user, "token", "")).get("exp")
    return {
        "method": "oidc" if provider else "token",
        "kubeconfig_path": str(path),
        "kubeconfig_secret": name,
        "expires": expires and time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(expires)),
    }


def login_lines(tenant: Object) -> list[str]:
    """Return the summary's lines on logging in, with the login to hand out first."""
    login, name, namespace = tenant["login"], tenant["name"], tenant["namespace"]
    administrator = login_command(tenant, namespace, f"{name}.yaml")
    if not login:
        return [
            f"Log in: {administrator}",
            "That kubeconfig cannot be revoked. One that can needs tenant_oidc, or a token and an API within reach.",
        ]
    expiry = f"expires at {login['expires'] or 'a time yet to be set'}, and can be revoked"
    return [
        "Log in: " + login_command(login, namespace, f"{name}.login.yaml"),
        f"Hand that out. It {'holds no secret' if login['method'] == 'oidc' else expiry}.",
        f"For emergencies only, since it cannot be revoked: {administrator}",
    ]


def published_token(kube: Kube, name: str, namespace: str) -> str:
    """Return the token that was last handed out, or an empty string."""
    return _token_in(kube.get(SECRET, login_secret(name), namespace))


def _token_in(secret: Object | None) -> str:
    return str(dig(next(iter(dig(config_in(secret), "users", [])), None), "user.token", ""))


def _token_user(inside: Kube | None, run: Run, tenant: Tenant, issued: str) -> Object | None:
    if not inside:
        return None
    run.conceal(issued)
    token = ensure_token(inside, run, tenant.spec, issued)
    return {"token": token} if token else None
