"""Internal: the kubeconfig for a tenant's people, in place of the administrator's."""

from __future__ import annotations

import time

from .._data import Object, dig, to_yaml
from .._kube.client import Kube
from .._kube.ensure import ensure_applied, ensure_deleted
from .._kube.kinds import SECRET
from .._kube.objects import encoded, token_claims
from .._names import OURS
from .._run import HIDDEN, Run
from .._vcluster.access import Access, config_in
from .._vcluster.oidc import kubelogin_user
from .authentication import remove_authentication
from .kubeconfig_file import deliver_file, login_path, remove_own_file
from .lease import connect_inside
from .order import Order
from .spec import Tenant
from .token import ensure_token, wants_token


def login_secret(name: str) -> str:
    return f"{name}-login"


def ensure_login(kube: Kube, run: Run, order: Order, tenant: Tenant, access: Access) -> Object | None:
    """How its people log in, if there is a way."""
    provider, name, path = tenant.cluster.oidc, login_secret(tenant.name), login_path(order)
    published = kube.get(SECRET, name, tenant.namespace)
    if not provider and access.is_ready:
        remove_authentication(kube, run, tenant)
    if not provider and not wants_token(tenant.spec):
        remove_own_file(kube, run, order, path)
        ensure_deleted(kube, run, SECRET, published)
        return None

    user = kubelogin_user(provider) if provider else _token_user(kube, run, tenant, access, config_in(published))
    if user and access.kubeconfig:
        kubeconfig = {**access.kubeconfig, "users": [{"name": tenant.name, "user": user}]}
        data = encoded({"config": to_yaml(kubeconfig)})
        ensure_applied(kube, run, SECRET, SECRET.new(name, tenant.namespace, metadata={"labels": OURS}, data=data))
        deliver_file(kube, run, order, path, kubeconfig)
    elif run.check_mode and not published:
        run.change(SECRET.describe(name, tenant.namespace), None, {"config": HIDDEN})
    expires = token_claims(dig(user, "token", "")).get("exp")
    return {
        "method": "oidc" if provider else "token",
        "kubeconfig_path": str(path),
        "kubeconfig_secret": name,
        "expires": expires and time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(expires)),
    }


def login_line(login: Object | None) -> str:
    if not login:
        return "That kubeconfig cannot be revoked. For one to hand out, set tenant_oidc or tenant_token_lifetime."
    where = login["kubeconfig_path"] or f"key config of Secret {login['kubeconfig_secret']}"
    if login["method"] == "oidc":
        return f"Hand out: {where}, which holds no secret"
    return f"Hand out: {where}, which expires at {login['expires'] or 'a time yet to be set'}"


def _token_user(kube: Kube, run: Run, tenant: Tenant, access: Access, published: Object | None) -> Object | None:
    if not access.is_reachable or not access.admin_kubeconfig:
        return None
    issued = dig(next(iter(dig(published, "users", [])), None), "user.token", "")
    run.conceal(issued)
    with connect_inside(kube, run, access.admin_kubeconfig) as inside:
        token = ensure_token(inside, run, tenant.spec, issued)
    return {"token": token} if token else None
